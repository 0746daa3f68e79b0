"""`pad=`: how padding shows in a model's outputs, and whether it leaves their values alone.

Until sizes are symbolic this is found by trial. The model is read at true sizes, and run on the
reference both as it is and padded.
"""
