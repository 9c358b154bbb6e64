"""The cascade: which declarations of a page's style sheets and `style` attributes hold for an element."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from itertools import count

from turbohtml import Document, Element
from turbohtml.cssom import StyleDeclaration, StyleSheet

from streamnb.markup.appearance import PROPERTIES
from streamnb.markup.css import is_for_screen, plain_declarations, plain_sheet

# Each such selector costs a pass over the page. Those of one tag, class or id are looked up, and all count.
MAX_SEARCHED_SELECTORS = 32
_MAX_CACHED_CHARACTERS = 1000

# By property: whether it is important, its specificity, its place in the page, and its value.
Declarations = dict[str, tuple[bool, int, int, str]]

_INLINE_SPECIFICITY = 10**9
_LOOKED_UP = re.compile(r"\*|[\w-]+|[\w-]*[.#][\w-]+")
# With few steps, and none that counts or searches siblings, a search is linear in the page.
_PSEUDO_CLASS = r":(?:root|link|(?:first|last|only)-child|(?:not|is|where)\([\w.#-]++\))"
_COMPOUND = rf"(?:[\w.#*-]|\[[^\[\]]*+\]|{_PSEUDO_CLASS}){{1,100}}+"
_SEARCHED = re.compile(rf"{_COMPOUND}(?:[\s>+]++{_COMPOUND}){{0,2}}")
_SELECTOR = re.compile(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_COLOURS = {"color", "background", "background-color", "background-image"}


class Cascade:
    """The declarations that bear on whether text can be seen."""

    def __init__(self, documents: list[Document]) -> None:
        self._by_selector: dict[str, Declarations] = defaultdict(dict)
        self._by_element: dict[Element, Declarations] = defaultdict(dict)
        searched: dict[str, Declarations] = defaultdict(dict)
        places = count(0, len(PROPERTIES))
        for sheet in (each for document in documents for each in document.iter_elements("style")):
            is_used = is_for_screen(sheet.attr("media") or "")
            for rule in StyleSheet(plain_sheet(sheet.text) if is_used else "").rules:
                style, place = _relevant(rule.style), next(places)
                for selector in _selectors(rule.selector_text) if style else ():
                    declarations = _ranked(style, _specificity(selector), place)
                    if _LOOKED_UP.fullmatch(selector):
                        _overlay(self._by_selector[selector.lower()], declarations)
                    elif _SEARCHED.fullmatch(selector):
                        _overlay(searched[selector], declarations)
        likeliest_to_hide = sorted(searched, key=lambda selector: searched[selector].keys() <= _COLOURS)
        for selector in likeliest_to_hide[:MAX_SEARCHED_SELECTORS]:
            with suppress(ValueError):  # a browser too passes over a selector that it cannot read
                for element in (each for document in documents for each in document.select(selector)):
                    _overlay(self._by_element[element], searched[selector])
        self.is_empty = not (self._by_selector or self._by_element)  # of the style sheets

    def style_of(self, element: Element, tag: str) -> dict[str, str]:
        """Each property's value, with the one that prevails last."""
        inline = element.attr("style") or ""
        own = (_cached_inline if len(inline) <= _MAX_CACHED_CHARACTERS else _inline)(inline)
        if not self.is_empty:
            names = [f".{name}" for name in (element.attr("class") or "").lower().split()]
            names.append(f"#{element.attr('id') or ''}".lower())
            own = dict(own)
            for selector in ("*", tag, *names, *[tag + name for name in names]):
                if selector in self._by_selector:
                    _overlay(own, self._by_selector[selector])
            _overlay(own, self._by_element.get(element, {}))
        return {name: own[name][-1] for name in sorted(own, key=own.__getitem__)} if own else {}


def _selectors(text: str) -> list[str]:
    """The selectors of a list. A comma inside brackets parts none."""
    return [each.strip() for each in _SELECTOR.findall(text)]


def _relevant(style: StyleDeclaration) -> list[tuple[str, bool, str]]:
    return [(name, style.important(name), style[name].lower()) for name in style if name in PROPERTIES]


def _ranked(style: list[tuple[str, bool, str]], specificity: int, first_place: int) -> Declarations:
    return {
        name: (is_important, specificity, place, value)
        for place, (name, is_important, value) in enumerate(style, first_place)
    }


def _inline(text: str) -> Declarations:
    return _ranked(_relevant(StyleDeclaration.parse(plain_declarations(text))), _INLINE_SPECIFICITY, 0)


_cached_inline = lru_cache(maxsize=1024)(_inline)


def _specificity(selector: str) -> int:
    tags = len(re.findall(r"(?:^|[\s>+])[a-zA-Z]", selector))
    return 10_000 * selector.count("#") + 100 * sum(map(selector.count, ".[:")) + tags


def _overlay(target: Declarations, more: Declarations) -> None:
    for name, declaration in more.items():
        target[name] = max(target.get(name, declaration), declaration)
