// A promptfoo provider for the tests. It notes what it is given, and answers from answers.json by case id.
// As a grader it notes the rubric, and passes every answer but "wrong".
const fs = require("node:fs");

const note = (file, value) => fs.appendFileSync(file, JSON.stringify(value) + "\n");

module.exports = class {
  id = () => "noting";

  async callApi(prompt, context) {
    if (context.vars.rubric !== undefined) {
      note("graded.jsonl", JSON.parse(prompt).at(-1).content);
      const pass = context.vars.output !== "wrong";
      return { output: JSON.stringify({ pass, score: Number(pass), reason: "As told." }) };
    }
    note("received.jsonl", { prompt, input: context.vars.input });
    return { output: JSON.parse(fs.readFileSync("answers.json", "utf8"))[context.vars.input.case_id] };
  }
};
