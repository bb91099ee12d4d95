# Data fusion, the second column of Table 1: the arms of fusion-fig1 on a test set that was put aside.
# For your own files, replace simulate by blocks: {NAME: FILE, ...}, sample, label, positive and patient.
name: fusion-table1
data:
  simulate: {concentrations: {patients: 78, extra_patients: 16}}
  external: {column: cohort, value: extra}
preprocess:
  - log2: {nonpositive: missing}
  - impute: {method: min}
  - scale
validation:
  outer: {external: {repeats: 10}}
  inner: 5
arms:
  fused: {model: &pls {pls_da: {components: {tune: [1, 2, 3, 5]}}}}
  fused_vip: {select: vip, model: *pls}
  # Or name them, as the paper does: {sweep: [bm.CEA, bm.TIMP1, bm, [bm, pf]]}
  alone: {blocks: {sweep: each}, model: *pls}
