"""What the phonetic and lexical systems of Baker et al. (2004) share: n-grams of a stream of symbols."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from ...models.ngrams import Estimate, Grams, NgramModels, Speaker, packed, unpacked
from ...models.shipped import Arrays
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment
from . import Segment, Speech, System

PAUSE_FRAMES = 25

# Made anew for each voice. It gives the symbols that have just become final, and None for a pause.
Tokenizer = Callable[[Block, Alignment], list[str | None]]


def ngram_counts(speeches: Iterable[Speech], tokenizer: Callable[[], Tokenizer], order: int) -> Counter[int]:
    counts: Counter[int] = Counter()
    for speech in speeches:
        tokens = map(tokenizer(), speech.blocks, speech.alignments)
        counts.update(Grams(order).feed([*(symbol for symbols in tokens for symbol in symbols), None]))
    return counts


class NgramSystem(System):
    def __init__(
        self,
        tokenizer: Callable[[], Tokenizer],
        order: int,
        background: Mapping[int, int],
        estimate: Estimate,
    ) -> None:
        self._tokenizer, self._order = tokenizer, order
        self._models = NgramModels(background, estimate)

    def enroll(self, speeches: Sequence[Speech]) -> Arrays:
        return packed(ngram_counts(speeches, self._tokenizer, self._order))

    def load(self, stored: Arrays) -> Speaker:
        return self._models.speaker(unpacked(stored))

    def segmenter(self) -> Callable[[Block, Alignment], Segment | None]:
        symbols, grams, seen = self._tokenizer(), Grams(self._order), Counter[int]()

        def extract(block: Block, alignment: Alignment) -> Segment | None:
            weights = self._models.weights(grams.feed(symbols(block, alignment)), seen)
            return Segment(sum(weight for _, weight in weights), weights) if weights else None

        return extract

    def score(self, model: Speaker, segment: Segment) -> float:
        return self._models.summed_llr(model, segment.data)
