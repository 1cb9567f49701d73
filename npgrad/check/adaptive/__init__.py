"""Central differences with steps and tolerances that are selected from the function's values.

In reading order:

1. extrapolation.py estimates one directional derivative, with an error bound, from many steps.
   discontinuities.py finds the discontinuities that it counts as noise.
2. flat_function.py presents the user's f as a map between flat vectors, and selects the steps.
3. derivative_comparison.py computes the tolerances and the verdict for one block of x.
4. probe_selection.py selects the directions, and estimates again where a verdict is uncertain.
5. failure_diagnosis.py derives a likely cause from the pattern of the errors.
6. jacobian_check.py combines these into a report.

quadratic_forms.py is the counterpart of 3 to 5 for second derivatives.
"""
