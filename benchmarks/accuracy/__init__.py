"""How far each method is from known equilibrium answers; docs/accuracy.md has the method."""
