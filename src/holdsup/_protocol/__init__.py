"""The rules, tuning, evaluation and the verdict. It knows nothing of torch or processes."""
