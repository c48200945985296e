"""Text as ASCII LaTeX, which compiles in every engine and without packages."""

import re
import unicodedata

MATH_COMMANDS = {  # each character of a key has the command at the same index
    "αβγδεζηθικλμ": "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu",
    "νξπρστυφχψω": "nu xi pi rho sigma tau upsilon varphi chi psi omega",
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
    "∞×±≤≥≠≈·→←√𝒯": "infty times pm leq geq neq approx cdot rightarrow leftarrow surd mathcal{T}",
}
LETTER_COMMANDS = {"ß": "ss", "æ": "ae", "Æ": "AE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{
        character: f"$\\{command}$"
        for characters, commands in MATH_COMMANDS.items()
        for character, command in zip(characters, commands.split(), strict=True)
    },
    **{character: f"{{\\{command}}}" for character, command in LETTER_COMMANDS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{}`{}",  # the braces prevent ligatures
    "[": "{[}",  # after a row's \\, a bare bracket or asterisk would be its argument
    "*": "{*}",
    "−": "$-$",
    "²": "$^2$",
    "³": "$^3$",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{EN DASH}": "{--}",
    "\N{EM DASH}": "{---}",
    "\N{LEFT SINGLE QUOTATION MARK}": "{}`",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "“": "{}``",
    "”": "''",
}
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text`. A character that the default fonts do not have is printed as `[U+4E2D]`."""
    text = re.sub(r"(?<![^\s\[])-(?=[\d∞])", "−", unicodedata.normalize("NFC", text))  # the sign of a number
    parts = re.split(r"(?<=-)(?=-)", text)  # consecutive hyphens would form a dash
    return "{}".join("".join(map(_escape_character, part)) for part in parts)


def _escape_character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    if character.isascii() and character.isprintable():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    letter, marks = decomposed[0], decomposed[1:]
    if letter.isascii() and marks in ACCENTS:
        return f"\\{ACCENTS[marks]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"
