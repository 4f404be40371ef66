import numpy as np

def simulate_diffusion(
    drift: np.ndarray,
    low: float,
    high: float,
    positions: np.ndarray,
    kicks: np.ndarray,
    steps_per_frame: int,
    frames: np.ndarray,
    /,
) -> None: ...
def simulate_hidden_chain(
    transitions: np.ndarray,
    emissions: np.ndarray,
    states: np.ndarray,
    uniforms: np.ndarray,
    labels: np.ndarray,
    /,
) -> None: ...
