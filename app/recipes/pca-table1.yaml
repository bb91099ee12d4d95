# Class-specific PCA, Table 1: three SVM pipelines, with one PCA or one for each class.
# The paper reports accuracy, sensitivity and specificity. For its last column, use "outer: leave_one_out".
name: pca-table1
data:
  simulate: {serum_ftir: {patients: 72, replicates: 3}}
preprocess: [als, outliers, scale]
validation:
  outer: {kfold: {folds: 10}}
  inner: 5
  metric: accuracy
arms:
  lda_svm:
    model: {lda_svm: &grid {C: {tune: [0.1, 1, 10]}}}
  pca_svm:
    model: {pca_svm: {<<: *grid, variance: 0.999, class_specific: {sweep: [false, true]}}}
  pca_lda_svm:
    model: {pca_lda_svm: {<<: *grid, variance: 0.999, class_specific: {sweep: [false, true]}}}
