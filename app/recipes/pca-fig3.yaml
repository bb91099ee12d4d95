# Class-specific PCA, Fig. 3: performance against the number of components.
name: pca-fig3
data:
  simulate: {serum_ftir: {patients: 72, replicates: 3}}
preprocess: [als, outliers, scale]
validation:
  outer: {kfold: {folds: 10}}
arms:
  one_pca:
    model: {pca_lda_svm: {components: &counts {sweep: {from: 2, to: 30, step: 2}}}}
  class_specific:
    model: {pca_lda_svm: {components: *counts, class_specific: true}}
