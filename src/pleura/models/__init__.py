"""The model file, training and prediction."""
