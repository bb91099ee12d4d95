# Data fusion, Fig. 1 and the first column of Table 1: each block alone and all together, over 1,000 resamples.
# For your own files, replace simulate by blocks: {NAME: FILE, ...}, sample, label, positive and patient.
name: fusion-fig1
data:
  simulate: concentrations
preprocess:
  - log2: {nonpositive: missing}
  - impute: {method: min}
  - scale
validation:
  outer: {bootstrap: {repeats: 1000}}
  inner: 5
arms:
  fused: {model: &pls {pls_da: {components: {tune: [1, 2, 3, 5]}}}}
  fused_vip: {select: vip, model: *pls}
  # Or name them, as the paper does: {sweep: [bm.CEA, bm.TIMP1, bm, [bm, pf]]}
  alone: {blocks: {sweep: each}, model: *pls}
