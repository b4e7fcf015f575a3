"""Networks, data sets, training and evaluation for the models that `medseg_attention` runs."""
