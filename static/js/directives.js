// Fit needs only a script's directives. The rest would not fit into a URL, and may hold secrets.
"use strict";

const isDirective = (line) => /^\s*#(!|SBATCH|SLURM|PBS|BSUB)/.test(line);

function withoutBody(text) {
  const lines = text.split(/\r\n|\r|\n/);
  const start = lines.findIndex(isDirective);
  if (start < 0) return text;
  const kept = lines.slice(0, start);
  let [isInBody, isContinued, hasHereDocument] = [false, false, false];
  for (const line of lines.slice(start)) {
    const isFirstCommand = !isInBody && /^\s*[^\s#]/.test(line);
    const isPrompt = !hasHereDocument && /^(\[[^\]]*\] ?|[\w.@:~/-]*)\$ /.test(line);
    const isKept = isContinued || isPrompt || (isFirstCommand && /^\s*(\S*\/)?sbatch\s/.test(line));
    if (isKept) kept.push(line);
    else if (isDirective(line) && !(hasHereDocument && line.includes("#SBATCH")))
      kept.push(line.replace(/^(\s*#[^"'\\#]*?)\s+#.*/, "$1"));
    else if (isFirstCommand) kept.push(line.replace(/\S.*/, "true")); // it ends the header
    isInBody ||= isFirstCommand;
    isContinued = isKept && /\\\s*$/.test(line);
    hasHereDocument ||= line.includes("<<");
  }
  return kept.join("\n");
}

document.addEventListener("htmx:configRequest", ({ detail: { parameters } }) => {
  if (parameters.sbatch) parameters.sbatch = withoutBody(parameters.sbatch);
});
