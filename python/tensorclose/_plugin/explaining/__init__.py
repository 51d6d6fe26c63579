"""Explains a failed comparison from what its traceback still holds.

`torch.allclose` and its kin cannot be wrapped: TorchScript, pickle and `__torch_function__` tables know them
by identity. So nothing happens until a test has failed, and none of the user's code runs again.

    explainer        the sections for one report
      assertions     a library's assertion, whose frame has the operands as arguments
      conditions     a false condition, taken apart through its `reductions` down to the comparison in it
        arguments    the call there, of one of the `functions` whose rule is known
        scope        what an expression was worth, from names, `attributes` and pytest's `temporaries`
      aftermath      the `changes` by the code that has run since the failure, `teardowns` included
        effects      what that code may have changed, read from its `source` and from `library_effects`
        mappings     the arrays that change with a file
      evidence       whether the operands still fit the failure's message
      comparison     two `operands` after `promotion`, and a rule, put before the judge
"""
