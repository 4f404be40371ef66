"""Default arguments that equal deeptime's, but differ in type from explicitly passed values.

Pickles refer to these classes by name.
"""


class Unnamed:
    """Marks an argument that the caller did not pass."""


class UnnamedInt(int, Unnamed):
    pass


class UnnamedFloat(float, Unnamed):
    pass


class UnnamedStr(str, Unnamed):
    pass
