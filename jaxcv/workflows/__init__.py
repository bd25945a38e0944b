"""What users call: checked inputs going into the kernel, and reductions coming out."""
