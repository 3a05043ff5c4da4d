"""The words that errors are made of. A prompt may hold them too, but alone they tell nothing of it."""

_GRAMMAR = """
about after again all allow allowed already also always and another any are been before being between both but can
cannot could did does doesn during each either first for from get give given got has have however instead into isn its
just last later least less many may more most much must need needs never none not now off once one only other our out
over own per please same see set should some such than that the their them then there these they this those through too
try under until use used using very was were what when where which while will with within without would yet you your
"""
_REQUESTS = """
api argument array assistant batch body boolean bytes cache chat choices chunk chunks client code completion
completions content context data default detail endpoint engine eos event extra false field fields file finish float
format function gateway generate generation gpu harmony header headers host html http https ignore image include index
input inputs int integer json key kind length limit line list loc max maximum memory message messages method min minimum
mode model models msg name new null number object options output param parameter parameters path port prompt proxy quota
queue rate reason reasoning reply request requests resource response role route schema seconds server service size slot
status stream string system temperature template text time token tokenpulse tokens tool total true type url usage user
value version
"""
_FAULTS = """
aborted access authentication available bad busy cancelled capacity check closed connection cuda denied empty end ended
ends error errors exceed exceeded exceeds exception exist expected expecting failed failure forbidden found full
greater incorrect insufficient internal invalid large loaded loading long longer malformed missing overloaded
permission permitted provide provided reached read received redacted redirects reduce refused remaining requested
required retry sent short support supported timeout unauthorized unavailable unexpected unknown unrecognized
unsupported upstream valid validation
"""

ERROR_WORDS = frozenset(f"{_GRAMMAR}{_REQUESTS}{_FAULTS}".encode().split())
