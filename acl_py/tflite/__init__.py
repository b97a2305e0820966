"""TFLite models on ACL.

acl.Pipeline.from_tflite is the way in. The operators need no tflite package, so a board can run a saved model
without it.
"""
