"""From evidence to the verdict. Plain values and pure functions, which load no model."""
