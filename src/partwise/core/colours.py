"""The colours of pages and pictures."""

INK, MUTED, RULE = "#1b2430", "#566170", "#dde2e8"
AMBER = "#e69f00"  # for what is handed to a person
DEFECT = "#e0001b"  # for a defect's outline
# All dark enough for white text. The first four follow Okabe and Ito's palette, which stays
# distinct under colour blindness.
PALETTE = (
    "#0072b2",
    "#c65300",
    "#007a5a",
    "#a23b8c",
    "#8a6d00",
    "#5b3fd1",
    "#7a4a21",
    "#4f7a00",
    "#1b2a6b",
    "#c0143c",
    "#00798a",
    "#5c6470",
)
# What stands for each on a dark page, light enough to be text there, and to bear dark text.
_ON_DARK = {
    INK: "#e6eaf0",
    MUTED: "#a6b0be",
    RULE: "#353e4a",
    AMBER: AMBER,
    DEFECT: "#ff7a80",
    "#0072b2": "#5cb6f0",
    "#c65300": "#ff9a52",
    "#007a5a": "#45c9a0",
    "#a23b8c": "#ea8fd5",
    "#8a6d00": "#d6bb4a",
    "#5b3fd1": "#ab9bff",
    "#7a4a21": "#cfa27c",
    "#4f7a00": "#a2cf52",
    "#1b2a6b": "#b9c8ff",
    "#c0143c": "#ff8099",
    "#00798a": "#52cbdd",
    "#5c6470": "#aab2be",
}


def themed(colour: str) -> str:
    """One of these colours as CSS that suits both a light and a dark page."""
    return f"light-dark({colour}, {_ON_DARK[colour]})"


def class_colour(label: int) -> str:
    """By the class's place in its model. Colours repeat, so none may carry a meaning alone."""
    return PALETTE[label % len(PALETTE)]
