# Data fusion from raw measurements: matched controls, PARAFAC scores and peak integrals, learned in every fold.
# parafac needs TensorLy. For your own files, also set the matrices' shape and the peaks' intervals.
name: fusion-raw
data:
  simulate: matched_plasma
  group: set
preprocess:
  - log2: {blocks: [bm]}
  - matched_control: {blocks: [bm], control: healthy}
  - parafac: {blocks: [eem], shape: [12, 20], components: 3}
  - align: &peaks
      blocks: [nmr]
      intervals: [[0.7, 1.3], [1.7, 2.3], [2.7, 3.3], [3.7, 4.3], [4.7, 5.3], [5.7, 6.3], [6.7, 7.3], [7.7, 8.3]]
  - peak_integrals: *peaks
  - scale
validation:
  outer: {bootstrap: {repeats: 1000}}
arms:
  markers: {blocks: {sweep: [bm, bm.CEA, bm.TIMP1]}, model: &pls {pls_da: {components: 2}}}
  with_fluorescence: {blocks: [bm, eem], select: vip, model: *pls}
  all: {model: *pls}
  all_vip: {select: vip, model: *pls}
