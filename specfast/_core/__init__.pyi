from . import datasets as datasets
from . import kinetics as kinetics
from . import kmeans as kmeans
from . import markov as markov
from . import molecules as molecules
from . import oom as oom
from . import regression as regression
from . import text as text

def get_supported_isas() -> list[str]: ...
def select_isa(name: str) -> None: ...
def get_active_isa() -> str: ...
