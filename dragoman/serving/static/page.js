// Text enters the document only as text nodes; the Content-Security-Policy forbids parsing HTML.

const DEBOUNCE_MILLISECONDS = 250;
const ALTERNATIVE_COUNT = 3;
const LOW_CONFIDENCE = 0.4;
const MAX_BODY_BYTES = Number(document.body.dataset.maxBodyBytes);
const FLAG_EXPLANATIONS = {
  unknown_words: "Some words never occurred in the training text.",
  omission: "A word of the original seems to be left out.",
  repaired: "The model lost a number, name or rare word, which was put back. Check its position.",
  repetition: "The translation repeats itself, and the original does not.",
  abnormal_length: "The translation is unusually long or short. Check for added or missing parts.",
  out_of_domain: "The subject or language is unlike the training text.",
};
const RTL_LETTER_PATTERN = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/gu;

const sourceInput = document.querySelector("#source");
const tagSelect = document.querySelector("#tag");
const fileInput = document.querySelector("#file");

function createElement(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  for (const child of children) element.append(child);
  return element;
}

/** Use the majority of the letters; `dir=auto` uses the first, which may be in a Latin name. */
function detectDirection(text) {
  const letters = text.slice(0, 2000).replace(/\P{L}/gu, "");
  return 2 * (letters.match(RTL_LETTER_PATTERN) ?? []).length > [...letters].length ? "rtl" : "ltr";
}

function createTextElement(name, text, lang) {
  return createElement(name, { dir: detectDirection(text), lang, translate: false }, text);
}

function createNote(text) {
  return createElement("p", { className: "note" }, text);
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function listReasons({ confidence, flags }) {
  const reasons = flags.map((flag) => FLAG_EXPLANATIONS[flag] ?? flag);
  if (!reasons.length && confidence < LOW_CONFIDENCE) {
    reasons.push("The model is unsure of its choice of words.");
  }
  return reasons;
}

class ModelPanel {
  constructor(section) {
    this.name = section.dataset.name;
    this.tags = JSON.parse(section.dataset.tags);
    this.output = section.querySelector(".translation");
    this.details = section.querySelector(".details");
    this.fileResult = section.querySelector(".file-result");
    this.status = section.querySelector(".status");
    this.copyButton = section.querySelector(".copy");
    this.controllers = {};
    this.sentences = [];
    this.text = "";

    const dialog = section.querySelector("dialog");
    section.querySelector(".open-card").onclick = () => dialog.showModal();
    section.querySelector(".close-card").onclick = () => dialog.close();
    dialog.onclick = (event) => event.target === dialog && dialog.close();
    this.copyButton.onclick = () => this.copyTranslation();
    this.output.onkeydown = (event) => this.handleKey(event);
  }

  /** Abort the previous request of this kind, which also stops its work on the server. */
  restartRequest(kind) {
    this.controllers[kind]?.abort();
    return (this.controllers[kind] = new AbortController()).signal;
  }

  async postRequest(path, parameters, signal) {
    const fields = { ...parameters, model: this.name };
    if (this.tags.includes(tagSelect?.value)) fields.tag = tagSelect.value;
    const options = { method: "POST", signal };
    if (fields.file) {
      options.body = new FormData();
      for (const [name, value] of Object.entries(fields)) options.body.append(name, value);
    } else {
      options.body = JSON.stringify(fields);
      options.headers = { "Content-Type": "application/json" };
    }
    const response = await fetch(path, options).catch(() => {
      throw new Error("The server does not respond. Is “dragoman serve” still running?");
    });
    const result = await response.json();
    if (!response.ok) throw new Error(result.error);
    return result;
  }

  async translateText() {
    const signal = this.restartRequest("text");
    const q = sourceInput.value;
    this.output.ariaBusy = "true";
    try {
      this.showLines(q.trim() ? (await this.postRequest("sentences", { q }, signal)).lines : []);
    } catch (error) {
      if (signal.aborted) return;
      this.showLines([]);
      this.status.replaceChildren(createElement("span", { className: "error" }, error.message));
    }
    this.output.ariaBusy = "false";
  }

  showLines(lines) {
    this.closeDetails();
    this.sentences = [];
    const fragment = new DocumentFragment();
    for (const line of lines) fragment.append(this.createLine(line));
    this.output.replaceChildren(fragment);
    if (this.sentences.length) this.sentences[0].tabIndex = 0;
    this.text = lines.map((line) => line.text).join("\n");
    this.copyButton.disabled = !this.text;
    this.copyButton.textContent = "Copy";

    const markedCount = this.output.querySelectorAll(".uncertain").length;
    const messages = [];
    if (lines.length) {
      messages.push(`${formatCount(this.sentences.length, "sentence")}, ${markedCount || "none"} marked.`);
    }
    if (tagSelect?.value && !this.tags.includes(tagSelect.value)) {
      messages.push("This model does not have the selected tag.");
    }
    this.status.textContent = messages.join(" ");
  }

  createLine({ text, sentences }) {
    const paragraph = createElement("p", { dir: detectDirection(text) });
    let offset = 0;
    for (const record of sentences) {
      const translation = record.translations[0].text.trim();
      const start = text.indexOf(translation, offset);
      if (!translation || start < 0) continue;
      const className = listReasons(record).length ? "sentence uncertain" : "sentence";
      const sentence = createElement(
        "span",
        { className, role: "button", tabIndex: -1, ariaExpanded: "false" },
        translation,
      );
      if (listReasons(record).length) sentence.title = listReasons(record).join(" ");
      sentence.onclick = () => this.toggleDetails(sentence, record);
      paragraph.append(text.slice(offset, start), sentence);
      offset = start + translation.length;
      this.sentences.push(sentence);
    }
    paragraph.append(text.slice(offset));
    return paragraph;
  }

  /** A translation is one tab stop, and the arrow keys move between its sentences. */
  handleKey(event) {
    const index = this.sentences.indexOf(event.target);
    if (index < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const forward = event.target.parentElement.dir === "rtl" ? -1 : 1;
    const step = { ArrowRight: forward, ArrowLeft: -forward, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) this.focusSentence(this.sentences[index + step] ?? event.target);
    else if (event.key === "Enter" || event.key === " ") event.target.click();
    else if (event.key === "Escape") this.closeDetails();
    else return;
    event.preventDefault();
  }

  focusSentence(sentence) {
    this.output.querySelector("[tabindex='0']").tabIndex = -1;
    sentence.tabIndex = 0;
    sentence.focus();
  }

  closeDetails() {
    this.restartRequest("alternatives");
    this.output.querySelector("[aria-expanded=true]")?.setAttribute("aria-expanded", "false");
    this.details.hidden = true;
  }

  async toggleDetails(sentence, record) {
    const wasOpen = sentence.ariaExpanded === "true";
    this.closeDetails();
    this.focusSentence(sentence);
    if (wasOpen) return;
    sentence.ariaExpanded = "true";
    this.details.hidden = false;
    this.details.replaceChildren(createTextElement("p", record.source.trim(), sourceInput.lang));
    const reasons = listReasons(record).map((reason) => createElement("li", {}, reason));
    if (reasons.length) this.details.append(createElement("ul", { className: "reasons" }, ...reasons));
    if (record.origin === "memory") {
      this.details.append(createNote("This is an approved translation from the translation memory."));
      return;
    }
    const confidence = `Confidence ${record.confidence.toFixed(2)}.`;
    const note = createNote(`${confidence} Searching for alternatives…`);
    this.details.append(note);
    this.details.scrollIntoView({ block: "nearest" });
    const signal = this.restartRequest("alternatives");
    try {
      const parameters = { q: record.source.trim(), alternatives: ALTERNATIVE_COUNT };
      const { alternatives } = await this.postRequest("translate", parameters, signal);
      note.textContent = `${confidence} ${alternatives.length ? "Alternatives:" : "No alternatives."}`;
      const items = alternatives.map((text) => createTextElement("li", text, this.output.lang));
      this.details.append(createElement("ul", { className: "alternatives" }, ...items));
    } catch (error) {
      if (!signal.aborted) Object.assign(note, { className: "error", textContent: error.message });
    }
  }

  async copyTranslation() {
    try {
      await navigator.clipboard.writeText(this.text);
      this.copyButton.textContent = "Copied";
    } catch {
      // The clipboard API needs HTTPS or localhost.
      getSelection().selectAllChildren(this.output);
      this.copyButton.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  }

  showFileResult(file, ...children) {
    const hadFocus = this.fileResult.contains(document.activeElement);
    URL.revokeObjectURL(this.fileResult.querySelector("a")?.href);
    this.fileResult.hidden = false;
    this.fileResult.replaceChildren(createElement("bdi", {}, file.name), ...children);
    if (hadFocus) this.fileResult.querySelector("a, button")?.focus();
  }

  offerFile(file, ...children) {
    this.restartRequest("file");
    const onclick = () => this.translateFile(file);
    const button = createElement("button", { onclick }, "Translate with this model");
    this.showFileResult(file, ...children, button);
  }

  async translateFile(file) {
    const signal = this.restartRequest("file");
    const cancelButton = createElement("button", { onclick: () => this.offerFile(file) }, "Cancel");
    this.showFileResult(file, createElement("progress", { ariaLabel: "Translating" }), cancelButton);
    try {
      if (file.size > MAX_BODY_BYTES) {
        throw new Error(`The file exceeds the limit of ${formatCount(MAX_BODY_BYTES, "byte")}.`);
      }
      const result = await this.postRequest("translate_file", { file }, signal);
      // The server deletes its copy soon, so the page keeps one.
      const response = await fetch(`download_file/${result.translatedFileUrl.split("/").pop()}`, { signal });
      if (!response.ok) throw new Error((await response.json()).error);
      const href = URL.createObjectURL(await response.blob());
      const link = createElement(
        "a",
        { className: "download", href, download: result.filename },
        "Download ",
        createElement("bdi", {}, result.filename),
      );
      const summary = `${formatCount(result.segmentCount, "segment")}, ${result.flaggedCount || "none"} flagged.`;
      this.showFileResult(file, createNote(summary), link);
    } catch (error) {
      if (!signal.aborted) this.offerFile(file, createElement("p", { className: "error" }, error.message));
    }
  }
}

const panels = [...document.querySelectorAll(".model")].map((section) => new ModelPanel(section));
let debounceTimer, currentFile;

function translateSource() {
  for (const panel of panels) panel.translateText();
}

/** A file can take minutes, so only the first model starts without being asked. */
function selectFile(file) {
  if (!file) return;
  currentFile = file;
  panels[0].translateFile(file);
  for (const panel of panels.slice(1)) panel.offerFile(file);
  panels[0].fileResult.scrollIntoView({ block: "nearest" });
}

sourceInput.oninput = () => {
  sourceInput.dir = detectDirection(sourceInput.value);
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(translateSource, DEBOUNCE_MILLISECONDS);
};
tagSelect?.addEventListener("change", () => {
  translateSource();
  selectFile(currentFile);
});
document.querySelector("#choose-file").onclick = () => fileInput.click();
fileInput.onchange = () => {
  selectFile(fileInput.files[0]);
  fileInput.value = ""; // so that the same file can be chosen again
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") selectFile(event.dataTransfer.files[0]);
  });
}
if (sourceInput.value) sourceInput.oninput(); // typed before this script ran
