"""Generated prompts use these 256 common words. Each is one token in most tokenizers, after a space or not."""

_TEXT = """
age air apple area arm art ask baby back ball band bank bed best big bird black blood blue board boat body book box
boy bread brown call camp car card care case cell chair child city class clear close cloud cold color come corn cost
court cut dark data day deep dog door draw early east easy end event eye face fact fall farm fast feel few field film
find fire first fish floor food foot force form free full game girl give glass goal gold good great green group grow
hair hand hard head heart high hill hold home hot hour house image iron issue job keep key kind lake land large last
law learn level life light line list live long look lot love make man map mind model money month moon move movie music
name need new news next night north offer oil old open order page paper park part party pass phone piece place plan
plant play point power price pull rain rate read real red rest rice right risk river road rock role room rule run same
scene sea sell send sense ship shop short show side site sky slow small son song sound south space star state stay
step stock stone stop store story study sun table take tax team tell term test thing time town train tree try type use
value view voice wait walk wall want war warm watch water wave way week west white wide wife win wind wine wood word
work world write year young
"""

WORDS = tuple(_TEXT.split())

# This ends a prompt, to draw a long answer from a server that cannot be made to ignore its end token.
INSTRUCTION = ". Write a very long story that uses all of these words."
