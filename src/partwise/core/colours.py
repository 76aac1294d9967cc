"""The colours of pages and pictures."""

INK, MUTED, RULE = "#1b2430", "#566170", "#dde2e8"
AMBER = "#e69f00"  # for what is handed to a person
DEFECT = "#e0001b"  # for a defect's outline
# For classes, and all dark enough for white text. The first four follow Okabe and Ito's palette,
# which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, MAGENTA = "#0072b2", "#b94d00", "#007a5a", "#a23b8c"
GOLD, VIOLET, BROWN, OLIVE = "#806500", "#5b3fd1", "#7a4a21", "#4a7300"
NAVY, CRIMSON, TEAL, GREY = "#1b2a6b", "#c0143c", "#00738f", "#5c6470"
# What stands for each on a dark page, light enough to be text there, and to bear dark text.
_ON_DARK = {
    INK: "#e6eaf0",
    MUTED: "#a6b0be",
    RULE: "#353e4a",
    AMBER: AMBER,
    DEFECT: "#ff7a80",
    BLUE: "#5cb6f0",
    ORANGE: "#ff9152",
    GREEN: "#45c9a0",
    MAGENTA: "#ea8fd5",
    GOLD: "#d9ca7c",
    VIOLET: "#ab9bff",
    BROWN: "#cfa27c",
    OLIVE: "#a2cf52",
    NAVY: "#b9c8ff",
    CRIMSON: "#ff8099",
    TEAL: "#5fd2ec",
    GREY: "#aab2be",
}


def themed(colour: str) -> str:
    """One of these colours as CSS that suits both a light and a dark page."""
    return f"light-dark({colour}, {_ON_DARK[colour]})"
