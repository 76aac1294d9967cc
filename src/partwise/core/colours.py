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


def class_colour(label: int) -> str:
    """By the class's place in its model. Colours repeat, so none may carry a meaning alone."""
    return PALETTE[label % len(PALETTE)]
