"""The segmentation engine and its shipped models."""

__version__ = "0.1.0"
