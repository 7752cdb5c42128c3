"""The paper's neural detectors, C3PO and C-LANDO. TensorFlow loads when one is used."""
