# A start for genes, proteins or other named features: does a GAN help?
name: table
data:
  simulate: gene_expression
preprocess: [scale]  # put log2 first for raw intensities
validation:
  outer: {holdout: {test: 0.3, repeats: 51}}
  inner: 5
arms:  # compared on the same splits; the first is the baseline
  logistic: {model: logistic}
  wgan: {augment: {wgan: {n: 200}}, model: logistic}
  pls: {model: {pls_da: {components: {tune: [2, 5, 10]}}}}
