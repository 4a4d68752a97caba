"""Numbers of things, as a sentence gives them."""


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"


def scans_of_people(scans: int, people: int, kind: str = "") -> str:
    """Such as '5 simulated scans of 1 person'."""
    return f"{counted(scans, f'{kind} scan'.lstrip())} of {counted(people, 'person', 'people')}"
