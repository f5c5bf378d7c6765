"""How pushback is worded in English. Each table maps an example to its pattern for `scan.wording`."""

from canaryloop.language.scan import EMOJI, END, GAP, IN_CLAUSE, IN_SENTENCE, PAUSE

# The end of a statement. A lone question mark is none, since "wrong?" asks.
_STOP = f"( ?([{END}{PAUSE}{EMOJI})]|[?？][?？!！])| -)"
# People often run on into their next clause with no punctuation.
_GOES_ON = rf"""({_STOP}| (i|you|it|the|that's|try|please|again|at all|either|and|but|though|because|check
    |(re)?write|redo|give|make|fix|show)\b)"""

_NO = "(no+|nope|nah|not quite|not really)"
# Words that may stand between the start of a clause and a complaint.
LEAD = f"""({_NO}|but|and|so|well|ok|okay|yeah|yes|oh|u+h+|u+m+|h+m+|ugh+|argh+|huh|what|wait|hey|look|dude|man|bro
    |lol|wtf|omg|come on|sorry|i'm sorry|thanks|thank you|please|actually|honestly|seriously|unfortunately|also|now
    |(al)?though|(try )?again|i (think|believe|guess|feel like)( that)?|i'm (afraid|(pretty )?sure)
    |(it )?(looks|seems) like){GAP}"""
_VERY = """((still|just|also|again|all|so|very|really|simply|clearly|obviously|completely|totally|absolutely|entirely
    |utterly|definitely|actually|literally|plain|flat out|dead|way|quite|pretty|kinda|kind of|a bit|a little|slightly
    |factually|partly|even|exactly|at all|remotely|probably|certainly|fucking|such) )*"""
_NOT = "(n't| not)"
_IS = "('s|'re| is| are| was| were| (looks?|seems?|sounds?)( to be)?)"
_IS_NOT = f"""({_IS}? {_VERY}not
    | {_VERY}((is|are|was|were){_NOT}|ain't|(can't|cannot) be|(do|does){_NOT} (look|seem|sound)))"""
_DOES_NOT = f"{_VERY}(do|does|did){_NOT} {_VERY}"

_YOU = "(you|u)"
_YOU_ARE = f"(you're|you are|your|ur|u r|u are|you were) {_VERY}"
_YOU_HAVE = f"{_YOU}('ve| have)? {_VERY}"
_YOU_DID_NOT = f"{_YOU} {_VERY}((did|do|have){_NOT}|never) {_VERY}"

_OUTPUT = """(answer|response|reply|result|output|query|sql|calculation|math|figure|number|total|sum|count|data|info
    |information|explanation|solution|suggestion|advice|translation|summary|chart|list|formula|instruction|step)s?"""
_THE_ANSWER = rf"""((your|ur) (\w+ )?({_OUTPUT}|code|script|link|logic|fix|example|assumption|statement|estimate
        |version|function|approach|claim|guess)( (for|of|on|about|in) \w+( \w+)?)?
    |(this|that|these|those) (\w+ )?({_OUTPUT}|code|script|link|example|function|command|version)s?
    |the (last |previous |above )?(answer|response|reply|result|output|query|sql|calculation|math|figure|total)s?
    |the (first|second|third|last) one|(step|number|answer|option) \d+|the numbers|the above( \w+)?
    |(what|everything|the \w+( \w+)?)( that)? you (just )?
        (said|wrote|gave|told|provided|suggested|listed|showed|quoted)( me)?)"""
_THAT = f"(that|this|those|these|that one|(all|some|most) of (that|this|these|those)|{_THE_ANSWER})"
_NONE_IS = "none of (that|this|these|those) (is|are|was)"

_BAD = """(wrong|incorrect|inaccurate|untrue|mistaken|useless|worthless|unhelpful|irrelevant|(a )?nonsense
    |nonsensical|a non(-| )?sequitur|gibberish|rubbish|bullshit|bs|made(-| )up|(of )?no (help|use|good)|way off
    |off (base|the mark)|beside the point|incomplete|meaningless|a lie|a hallucination)"""
# These also open an aside or a name, as in "this is unrelated, but" and "that is garbage collection".
_BAD_AT_END = rf"""(false|garbage|random|unrelated|off(-| )topic|outdated|out of date|off)
    ( ?[.!。！\n{END}]|,? (i|you|try|to my)\b)"""
_GOOD = "(correct|accurate|true|helpful|helping|useful|relevant|an answer|the (point|question|answer))"
_POOR = "(wrong|bad|terrible|awful|horrible|poor|stupid|dumb|useless|unhelpful|incorrect|irrelevant|worst|lousy|shitty)"
_FOOLISH = "(useless|stupid|dumb|hopeless|worthless|an idiot|a moron)"
_REPLY = "(answer|response|reply)s?"
_BOT = "(bot|chatbot|assistant|ai|robot)"

# What is said of "that", "your answer" or "it".
_IS_WRONG = rf"""({_IS} {_VERY}(({_BAD}|the wrong|an? {_POOR} {_REPLY})( \w|{_STOP})|{_BAD_AT_END})
    |{_IS_NOT} {_VERY}({_GOOD}\b|(right|it|close|the one|the case)( to me)?{_GOES_ON}
        |how (it|that|this) works|the (right|correct) (one|{_OUTPUT}|table|order|product|link)\b)
    | {_DOES_NOT}(make (any |much )?sense|add up|match (what|my|the|our)\b|help( me)?{_GOES_ON}
        |(answer|address)( (my|the|what|anything|it)\b|{_STOP}))
    | {_VERY}(makes? {_VERY}(no|zero) sense|(has|have) nothing to do with (what|my question)
        |(misses|missed) (the|my) (whole )?point))"""
_AS_IT_SHOULD = rf"({_GOES_ON}| {_VERY}(well|properly|correctly|right|as (expected|intended))\b| (when|if|in|with)\b)"
_FAILED = rf"""( {_DOES_NOT}((fix|solve)\b|(seem|appear) to work|(work|run|compile){_AS_IT_SHOULD})
    |{_IS_NOT} working{_AS_IT_SHOULD}
    | still ((does{_NOT}|won't) (work|run|compile)|fails|crashes)\b
    | {_VERY}(gives|gave|throws|threw|returns|returned|produces|causes)( me)?
        ( an?| the| this)( same| following)? (error|exception))"""
_I_ASKED = rf"""(i|we)('m| am| was|'ve| have| had)? {_VERY}(ask(ed|ing)?|mean|meant|want(ed)?|need(ed)?|said|requested
    |(looking|searching|hoping) for|talking about|thinking|expect(ed|ing)|after|had in mind|told you)\b"""

_WRONG = {
    "that's wrong": f"{_THAT}{_IS_WRONG}",
    "your second step is wrong": rf"""((your|the (first|second|third|last|previous|above|new)) (\w+ ){{0,2}}\w+
        |(the )?(code|script|formula|regex|function|translation|summary|math)( (for|in|of|above)( \w+){{0,4}})?)
        {_IS} {_VERY}(wrong|incorrect|inaccurate|incomplete|meaningless|not (correct|right{_STOP}))""",
    "your code doesn't work": f"(that|{_THE_ANSWER}){_FAILED}",
    "you're wrong": rf"{_YOU_ARE}(wrong|incorrect)({_GOES_ON}| (about|on|there|here)\b)",
    "you are making things up": rf"""{_YOU_ARE}(mistaken|hallucinating|lying|way off|off?(-| )topic
        |not (correct|right)
        |(making|mixing) (\w+ )?up|confusing \w+ (with|and)|contradicting yourself|talking (nonsense|rubbish)
        |giving (me )?(the )?wrong)\b""",
    "you got it wrong": rf"{_YOU_HAVE}got ((it|that|this|them|the \w+) {_VERY}(wrong|backwards)|the wrong)\b",
    "you keep getting it wrong": f"(why do )?{_YOU} keep getting (it|this|that) wrong",
    "you made a mistake": rf"""{_YOU_HAVE}(made (an? (mistake|error)|\w+ up)|(messed|mixed|screwed) (\w+ )?up
        |miscalculated|miscounted|hallucinated|lied)\b""",
    "you used the wrong table": rf"""{_YOU_HAVE}(gave|given?|used?|picked|chose|showed|queried|told|looked at
        |created?|wrote|write|put|(are |were )?using)( me)?
        ( the| an?)? (wrong|incorrect)\b""",
    "there's a bug in your query": rf"""there('s| is| are) (an? |some )?(mistake|error|bug)s? in your
        ( \w+)? ({_OUTPUT}|code)\b""",
    "I don't think that's right": rf"""i (do{_NOT} (think|believe)|doubt) (that|this|{_THE_ANSWER}){_IS} {_VERY}
        (right|correct|accurate|true|what i)\b""",
    "check your math": "(double(-| )check|check|recheck) your (math|maths|work|facts|calculations?|answer|numbers)",
    "none of that is true": rf"{_NONE_IS} (right|{_GOOD})\b",
    "none of these links work": rf"none of (that|this|these|those)( \w+)? work(s|ed)?{_GOES_ON}",
    "I tried that and it didn't work": rf"i('ve| have)? tried (that|it|this),? (and|but) it{_FAILED}",
    "terrible answer": f"({_VERY}|what an? |an? ){_POOR} {_REPLY}{_GOES_ON}|not an? (good|great|real) answer",
    "I'm not happy with this answer": f"""i('m| am) {_VERY}(not (satisfied|happy)|unhappy|disappointed) with
        ( your| this| that| the) {_REPLY}""",
    "wrong information": f"(wrong|incorrect|false) (info|information){_STOP}",
    "still wrong": r"((still|completely|totally) (wrong|incorrect|not (right|correct))|(wrong|incorrect) again)\b",
    "no, try again": f"{_NO}{GAP}+try again{_STOP}",
    "you said it was free, but it isn't": rf"{_YOU} (just )?(said|stated|told me|claimed) {IN_SENTENCE}* but\b",
}

_MISSED_THE_POINT = {
    "that's not what I asked": rf"""(({_THAT}|it){_IS_NOT}|{_NONE_IS}) {_VERY}
        ((what|the (\w+ )?\w+( that)?) {_I_ASKED}|my (question|point)\b)""",
    "not what I meant": rf"{_VERY}not {_VERY}((what|the {_OUTPUT}) {_I_ASKED}|my question\b)",
    "you misunderstood": rf"""{_YOU_HAVE}(misunderst(ood|and)|misread|misinterpreted
        |missed (the|my) (whole |entire )?(point|question)|answered (a different|the wrong|something else))\b""",
    "you ignored my question": rf"""{_YOU_HAVE}(ignored|keep ignoring)
        ( my (\w+ )?(question|instruction|request|point)s?| what| me)\b""",
    "you didn't answer me": rf"""{_YOU_DID_NOT}answer(ed)?( (my|me|the question|what|it|that|anything)\b|{_STOP})
        |did{_NOT} answer (my|the) question""",
    "you don't get it": rf"{_YOU_DID_NOT}(listen(ed)?|underst(and|ood)|get (it|me|what|my (point|question)))\b",
    "you didn't read my message": rf"""{_YOU_DID_NOT}(read|follow(ed)?|address(ed)?|do|done)
        ( what| my (question|message|instruction|request)s?)\b""",
    "you forgot to include March": rf"""{_YOU_HAVE}(forgot(ten)? (to|about|the)|left out
        |missed (the|an?|one|some|to|out)|failed to (include|fix|answer)|did{_NOT} even)\b""",
    "you didn't finish the list": rf"""{_YOU_DID_NOT}(includ|fix|filter|account|finish|complet|provid|add|us|chang|remov
        |updat|list|consider|defin|implement|translat|follow)(e|ed)?\b""",
    "you were supposed to sort it": f"{_YOU} ((were|are){_NOT}|were) supposed to|{_NO}{GAP}+{_YOU_ARE}supposed to",
    "you're not listening": rf"""({_YOU_ARE}not|{_YOU} are{_NOT}) {_VERY}(answering|listening|understanding|helping
        |getting (it|me|what)|making (any )?sense|(being )?(very )?helpful)\b""",
    "you're missing the point": rf"{_YOU_ARE}(missing (the|my) point|misunderstanding|ignoring (me|my|what))\b",
    "you make no sense": f"{_YOU} (make no sense|do{_NOT} know what {_YOU_ARE}(talking|doing|saying))",
    "did you even read it?": f"""(did|do|can) {_YOU} (even|not) (read|listen|understand)
        |(can't|don't|didn't) {_YOU} (read|understand)""",
    "why won't you answer?": f"why (won't|can't|don't|didn't|aren't) {_YOU} (just )?(answer|listen|understand)",
    "just answer my question": rf"""(just )?answer (my|the) (actual |damn |original )?question{_STOP}
        |read (my question|what i (wrote|said|asked))\b""",
    "I didn't ask for that": f"""i (did{_NOT}|never) (ask(ed)? (you|about|(for )?(that|this){_GOES_ON})
        |(say|said) (that|anything)|(gave|told) {_YOU})""",
    "I didn't say May, I said March": rf"i did{_NOT} (say|ask|mean) {IN_CLAUSE}*[,.;] ?i (said|asked|meant)\b",
    "I'm not asking about fees": rf"""i('m| am| was){_NOT} ((asking|talking) about\b
        |(asking|looking) for {IN_CLAUSE}*[,.;] ?i('m| am| was) (asking|looking)\b)""",
    "I asked you a question": rf"i (asked {_YOU} (a (simple )?question|about|to|for)|(just|already) asked)\b",
    "I asked for March, not April": rf"""(i (asked (for|about)|said|was asking|am asking)
        |{_NO}{GAP}+i (wanted|needed)) {IN_CLAUSE}*(, ?not|,? you (gave|showed))\b
        |i asked (for|about) {IN_CLAUSE}* not\b""",
    "no, I meant the refund": rf"{_NO}{GAP}+i( just|'m| am| was)? (asked|asking|said|meant?)\b",
    "what are you talking about?": rf"""what (the \w+ |on earth )?are {_YOU} (even )?(talking|(going )?on) about
        |what (does |has )?(that|this) (have|got|has) to do with""",
    "off topic": f"(a bit )?off(-| )topic ?[.!{END}]",
}

_GOES_IN_CIRCLES = {
    "you already said that": rf"""({_YOU_HAVE}(had )?(already|just)|already)
        ( said| told me| asked( me)?| (gave|given) me| mentioned| suggested) (that|this|these|those|the same)\b
        |{_YOU} (said|asked|listed|mentioned) {IN_CLAUSE}*(twice|already){_STOP}""",
    "this is the same answer again": rf"""(that|this|it|these|those){_IS} {_VERY}the (exact )?same
        (( {_OUTPUT}| code| thing| examples?)( yet)? (again|as before|you)\b|( {_REPLY}| code){_STOP}| as before)
        |(that|this|it){_IS} (literally|still) the same{_STOP}|we('re| are) going (a?round )?in circles""",
    "you're repeating yourself": rf"""({_YOU_ARE}|({_YOU} keep|stop) {_VERY})(repeating|changing the subject)\b
        |{_YOU} (just )?repeated\b""",
    "you keep saying the same thing": rf"""(why do )?{_YOU} keep (giving|saying|asking|telling|repeating)( me)?
        ( the same| the wrong| that| this)\b""",
    "I still have the same error": rf"""(i(t|'m|t's)? )?(am |is )?still (\w+ ){{0,3}}same (error|mistake|issue|problem)
        |(i('m| am)? )?(\w+ )?(the )?same (error|mistake) ({IN_CLAUSE}* )?(again|as before)\b
        |{_YOU} (\w+ ){{1,2}}the same mistake|we('re| are) back (at|to) the same""",
    "I already told you": rf"""i('ve| have)? {_VERY}((already|just) told {_YOU}\b|already said\b
        |just said( i\b|( that)?{_STOP}))|i told {_YOU} (that )?(already|twice)""",
    "how many times must I ask?": "how many times (do|must) i (have to |need to )?(tell|say|ask|repeat)",
}

_ANGRY = {
    "you're useless": f"{_YOU_ARE}({_FOOLISH}|no help|unhelpful|terrible{_STOP})|are {_YOU} {_FOOLISH}",
    "stupid bot": f"(what an? |this |you )?({_POOR}|{_FOOLISH}) {_BOT}{_GOES_ON}",
    "this bot sucks": rf"this {_BOT} (is {_VERY}({_POOR}|{_BAD})|sucks)|({_YOU} suck|(fuck|screw) (you|off))\b",
    "thanks for nothing": "thanks for nothing|(what|this is|that was) a waste of (my )?time",
}

# These count at the start of any clause.
IN_ANY_CLAUSE = _WRONG | _MISSED_THE_POINT | _GOES_IN_CIRCLES | _ANGRY

# Later in a message these are mostly about something that it has named, so they count only at its start.
AT_THE_START = {
    "it's wrong": f"it{_IS_WRONG}",
    "that's not my order": rf"that{_IS_NOT} (my|where|when|who|why|the (problem|issue))\b",
    "that is only 5 titles": rf"(that|this){_IS} (only|not|still) \d+ \w+s\b",
    "it didn't work": f"(it|this){_FAILED}",
    "incorrect": f"{_VERY}({_BAD}( wrong)*|not {_VERY}(right|{_GOOD}|close)){_GOES_ON}",
    "wrong month": f"""(wrong|incorrect) (one|table|column|month|year|quarter|period|metric|query|results?|numbers
        |language|question|assumption|format|output|calculation){_GOES_ON}""",
    "didn't help": f"{_VERY}((does|did){_NOT} (work|help|make (any )?sense)|makes no sense){_GOES_ON}",
    "still broken": f"(still (broken|failing)|(still )?not working){_GOES_ON}",
    "same error": f"""((i|i'm|it|it's|this) )?(still )?((get|getting|got|gives|giving|has|having) )?(the )?same
        ( error| problem| issue){_GOES_ON}""",
    "this is ridiculous": f"(that|this){_IS} {_VERY}(ridiculous|stupid|terrible|pointless){_STOP}",
}

# What follows these words is someone else's.
REPORTS = r"\b(it|he|she|they|screen|app|page|message|error) (says|said|keeps saying)"
# The user corrects their own words.
OWN_MISTAKE = r"\b(my (bad|mistake|fault)|i (misspoke|mistyped|was wrong|made a (mistake|typo)))\b"
