# Class-specific PCA, Fig. 2b: the accuracy that a difference in the mean and in the spread of weights allows.
name: pca-fig2b
data:
  simulate:
    mixture:
      # components: my_components.csv  # one spectrum per row, in place of the built-in ones
      patients: 200
      sd: 0.25
      mean_difference: {sweep: {from: 0, to: 0.3, step: 0.05}}
      sd_difference: {sweep: {from: 0, to: 0.25, step: 0.05}}
validation:
  outer: {holdout: {test: 0.2, repeats: 20}}
arms:
  svm: {model: {pca_svm: {components: 15}}}
