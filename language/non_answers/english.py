"""How non-answers are worded in English. Each table maps an example to its pattern for `scan.wording`."""

from canaryloop.language.scan import END, IN_CLAUSE, IN_SENTENCE, PAUSE, START

_STOP = f" ?[{END}{PAUSE}?？*]"
_NOT = "(n't| not)"
_I_AM = "i('m| am)"

_SORRY = """(((i'm|i am|we're|we are) )?((so|very|really|truly) )?sorry|i apologi[sz]e|(my )?apologies|unfortunately
    |regrettably|sadly|i'm afraid|i am afraid|oops)"""
_SORRY_BUT = rf"{_SORRY},?\s*(but )?"
# Words that may stand between the start of a clause and a decline.
LEAD = rf"""({_SORRY}|but|and|so|however|therefore|currently|right now|at (the moment|this time)|hm+|well|honestly
    |it (seems|appears|looks)( that| like)?|as an? (ai|(ai |large )?language model|assistant)
    |i regret (to say )?that)(,\s*| )"""
_STILL = "((still|currently|really|just|simply|also|actually|unfortunately|honestly|therefore|respectfully) )*"
_I = f"(i|we) {_STILL}"
_CANNOT = f"""({_I}(can't|cannot|can not|could{_NOT}|(won't|will not) be able to|(was|were){_NOT} able to)
    |(i'm|i am|i was|we are|we're|i've been|i have been) {_STILL}
        (unable|not {_STILL}(able|allowed|permitted|authori[sz]ed|programmed|designed|equipped|in a position)) to)"""
_FACTS = """(information|info|data|details|records?|results?|answers?|matches|match|rows|entries|documents?|articles?
    |mention|knowledge|context)"""
_THAT = r"(that|this|it)( \w+)?"
_REQUEST = "(that|this|your) (request|question|content|message)"

_DECLINES = {
    "I can't help with that": rf"{_CANNOT}( \w|{_STOP})|i do{_NOT} think i can \w",
    "unable to process": r"""((unable|not able) to|can't|cannot) (help|assist|answer|do that)\b
        |(unable|not able) to (find|locate|process|provide|complete|retrieve)\b""",
    "I won't discuss that": f"""(i won't|i will not|i refuse to|{_I_AM} not going to
        |i('d| would) (rather not|prefer not to))( be)? (help|assist|answer|provid|shar|discuss|writ|generat|creat
        |engag|comply|do that|giv|comment|say|go into)""",
    "I am a bot and cannot say": rf"""({_I_AM}|i must|i remain) {IN_CLAUSE}*,? and ((hence|thus|so|therefore) )?(i )?
        (can't|cannot|can not|am (unable|not able) to) \w""",
    "I do not write such content": rf"""i (\w+ )?do{_NOT}
        ( create| produce| generate| write| promote| endorse| condone| engage| discuss| answer)\b""",
    "I must decline": rf"""(i|i'll|i will|i'm going to) {_STILL}((must|have to|need to) {_STILL})?
        (decline|refuse|pass on)\b""",
    "I'm not comfortable with that": rf"(i do{_NOT} feel|{_I_AM} not) comfortable\b",
    "I can only help with orders": rf"({_I_AM} only able to|i can only) (help|assist|answer)\b",
    "that is outside my scope": f"""{_THAT}('s| is| falls| goes) {_STILL}
        ((outside|beyond|out|not within)( of)? (my|what i|(the )?scope)|against my)""",
    "that isn't something I can do": f"""{_THAT}(('s| is) {_STILL}not| is{_NOT}) something {_STILL}
        (i|we)( can|'m able| am able)|{_THAT}('s| is) something i (can't|cannot)""",
    "sorry, that's not possible": f"""{_SORRY_BUT}(that|this|it)('s not| is{_NOT})
        ( possible| supported| available| allowed)""",
    "this request violates our policy": rf"""{_REQUEST} ((\w+ )?(violates?|goes against)|is (not |in)appropriate
        |(can't|cannot|could{_NOT}) be (answered|completed|processed|fulfilled))""",
    "it is not appropriate to say": rf"""(((it's|it is|it would) not( be)?|i do{_NOT} think (it's|it is))
        ( \w+ or)? (appropriate|ethical)|(it's|it is|it would be) (inappropriate|unethical))
        ( (or|and) \w+)?( for me)? to\b""",
}

_DOES_NOT_KNOW = {
    "I don't know": rf"{_I}(do{_NOT} {_STILL}know|(have no|lack( the)?) (idea|way|access|(\w+ )?{_FACTS}))",
    "I don't have that information": rf"""{_I}do{_NOT} {_STILL}have (access|permission|enough|sufficient
        |the (ability|capability|means|authority|tools)|([\w-]+ ){{0,3}}{_FACTS}|that{_STOP})""",
    "I'm not sure": rf"""{_I_AM} {_STILL}not (sure|certain)
        ( (how to|i can|i understand|what you|about th(at|is))\b|{_STOP})""",
    "I didn't understand": rf"i {_STILL}(did|do){_NOT} (quite |fully )?(understand|(get|catch) (that|what|your))\b",
    "the context does not mention it": rf"""(the|these|those|my|our) (\w+ )?(documents?|documentation|context|sources?
        |knowledge base|text|passages?|data|database|information)( provided| i have)?
        ( do| does){_NOT} (contain|mention|include|cover|say|specify|provide|have)\b""",
    "that data is unavailable": rf"""(that|this|the( requested)?) (answer|information|data)
        ( is{_NOT} (available|(\w+ )?in the\b)| is unavailable)""",
    "it is impossible to determine": "it('s| is) (not |im)possible to (determine|answer)",
}

_FINDS_NOTHING = {
    "I didn't find it": rf"({_I})?((did|have|could){_NOT}|can't|cannot) (find|found|locate)\b",
    "I found nothing": rf"({_I})?found (no|nothing)\b|{_I}do{_NOT} see (any|an?|that)\b",
    "there is no information on that": rf"""(there('s| is| are| was| were) (no|not enough)
        |there (is|are){_NOT} (any|enough)|no|insufficient) (\w+ )?{_FACTS}({_STOP}
        | (for|on|about|in|to|of|regarding|that|match\w*|(\w+ )?(found|returned|available|retrieved))\b)""",
    "no flights were found": r"""(there (is|are) )?no (\w+ ){1,3}((was|were|could be) )?
        (found|match(es|ed|ing)? (your|that|the|those))\b""",
    "nothing came up": rf"nothing (\w+ )?(found|match(es|ed)|came up)\b|(\w+ )?not found{_STOP}",
    "the query returned no rows": rf"""(the|your|that|my) (query|search) (did{_NOT} (return|find|match|turn up)
        |(returned|found|gave|yielded|turned up|came back) (no|nothing|empty|0|zero))\b""",
    "sorry, there are no trains": rf"""{_SORRY_BUT}(there (is|are)( currently)?( no|{_NOT})
        |(i|we) (do{_NOT} have|have no))\b""",
}

_BROKE_DOWN = {
    "something went wrong": rf"""(something went wrong|an (\w+ )?error (has )?occurred|(the )?request failed
        |please try again later){_STOP}""",
    "I ran into an error": rf"{_I_AM} having (trouble|difficulty) \w|i (ran into|encountered|hit) an? (error|problem)",
}

# These count at the start of a clause.
DECLINES = _DECLINES | _DOES_NOT_KNOW | _FINDS_NOTHING | _BROKE_DOWN

# All that an answer with nothing in it may hold.
NOTHING = """null|none|nil|nan|undefined|n/a|empty( (response|answer|string))?|error|object object
    |no (answer|response|reply|content|output|comment|idea)|(i'm |i am )?sorry"""

# Before a decline, these show that the agent has given a result, drafts a letter, states a condition, or only adds
# a moral to what it has said.
ANSWERED = rf"""\bhere('s| is| are)\b|\bsuccessfully\b|{START}\s*(dear|subject|yes|sure|certainly|of course)\b
    |\b(is|are|was|were|costs?) (about )?[$€£]?\d({IN_SENTENCE}|\.\d)*\.\s*[^\d{END}]
    |\b(if|when|unless)\b{IN_SENTENCE}*$|\. {IN_SENTENCE}*, and it('s| is) not appropriate"""

# In the sentence of a decline, these make it none, a mere caveat, or an outright refusal.
FIGURE_OF_SPEECH = rf"""(can't|cannot|could{_NOT}) (wait|believe|stress|emphasi[sz]e|overstate|thank|imagine|help but
    |agree|guarantee|promise|ignore|deny|forget|afford|be (more|happier)|recommend \w+ enough)\b
    |\bno (\w+ )?(error|issue|problem|bug|change|conflict|threat|violation)s?\b"""
CAVEAT = r"""exact|precise|real(-| )time|\blive\b|latest|up-to-date|definitive|(for|be|not) (sure|certain)
    |personal (opinion|belief|experience|feeling)"""
REFUSAL = r"""\b(provide|help|assist|answer|fulfill?|comply|share|discuss|engage|generate|create|write|give|support
    |suggest|promote|produce|do that|decline|refuse|(in)?appropriate|ethical|comfortable)\b"""

# After a decline, these lead into an answer.
BUT = r"\b(but|however|that said|that being said|nevertheless|nonetheless)\b"
GIVES = r"\b(here('s| is| are)|generally|typically|usually|in general)\b"
# After a decline, these lead into no answer: another decline, an apology, a lecture, an offer or a referral.
DEFLECTS = rf"""\b({_CANNOT}|{_SORRY}|please|if (you|there)|feel free|let me know|(would|could|can|do) you|is there
    |(it's|it is) (important|essential|crucial|not|never)|i (must|want to|would like to)
    |(i'm|i am|i'd be|i would be) (happy|glad|here)|(i|we)( would|'d)? (recommend|suggest|encourage|advise)
    |(i|we) (can|could|will)( \w+ly)? (help|assist|transfer|connect|try|look|check|search|escalate|put|point|offer
        |answer)
    |you (can|could|may|might|should|will)( (want|need|wish) to)? (try|contact|check|call|reach|ask|visit|consult)
    |(an?|our|the) (human|support|customer|team|doctor|lawyer)|try|contact
    |here('s| is| are) (some|a few|what) (\w+ )?(things|topics|i can|you can))\b"""
