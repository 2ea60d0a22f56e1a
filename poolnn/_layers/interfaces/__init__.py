"""Each layer's constructor and call, which its linen and NNX forms share.

They are written out with their docstrings, because an editor reads the source and runs nothing.
`tests/project/test_editors.py` keeps them in step with the functions and with the fields.
"""
