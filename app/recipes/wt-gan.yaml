# WT-GAN, Table 4: five classifiers, alone and with 100 rows from each of two GANs.
# The paper reports accuracy, precision, recall (sensitivity) and F1, from one split.
name: wt-gan
data:
  simulate: gene_expression
preprocess: [scale]  # put log2 first for raw intensities
validation:
  outer: {holdout: {test: 0.3, repeats: 20}}
  inner: 3
arms:
  none:
    # The paper's thresholds: 0.75 for colon, 0.65 for leukemia, 0.7 for prostate.
    select: &select {correlation: {threshold: 0.75}}
    model: &models {sweep: [random_forest, svm, logistic, decision_tree, fnn]}
  t_gan: {select: *select, augment: {t_gan: {n: 100}}, model: *models}
  wt_gan: {select: *select, augment: {wt_gan: {n: 100}}, model: *models}
