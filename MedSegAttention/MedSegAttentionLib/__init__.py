"""All of the MedSegAttention module that touches Slicer, VTK or Qt. This file stays empty: the worker imports it."""
