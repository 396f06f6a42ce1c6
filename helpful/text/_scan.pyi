import numpy as np

COUNTS: tuple[str, ...]

class Scanner:
    def __init__(self, capacity: int) -> None: ...
    def scan(
        self,
        text: np.ndarray,
        text_offsets: np.ndarray,
        title: np.ndarray,
        title_offsets: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
    def get_words(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

def hash_byte_strings(data: np.ndarray, offsets: np.ndarray) -> np.ndarray: ...
