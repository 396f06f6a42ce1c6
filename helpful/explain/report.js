"use strict";
// Review text enters the DOM as text nodes only: no string is parsed as HTML.
const data = JSON.parse(document.getElementById("data").textContent);
const CLASS_NAMES = ["critical", "neutral", "positive"];
const SIDES = ["gain", "loss"];
// A letter of a script that separates its words with spaces.
const LETTER = "[[\\p{L}\\p{M}\\p{N}]--[\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{scx=Thai}]]";
const WORD_BOUNDARY = `(?:(?<!${LETTER})|(?!${LETTER}))`;

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function formatPercent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

function formatEffect(contribution) {
  if (!data.isRatio) return `×${Math.exp(contribution).toFixed(2)}`;
  return `${contribution > 0 ? "+" : "−"}${Math.round(100 * Math.abs(contribution))}`;
}

function formatRating({ rating, ratingClass }) {
  const [lowest, highest] = data.ratingScale;
  if (data.hasBinaryRatings) return ["Negative", "Neutral", "Positive"][ratingClass];
  if (lowest !== 1 || highest !== 5 || ![1, 2, 3, 4, 5].includes(rating)) return `Rated ${rating}`;
  return "★".repeat(rating).padEnd(5, "☆");
}

function buildTermPattern(term) {
  const words = term.split(" ").map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  return words.join("[^\\p{L}\\p{N}]*").replaceAll("'", "['’]");
}

function markTerms(text, review) {
  const terms = SIDES.flatMap((side, index) => review.terms[index].map((term) => ({ term, side })));
  if (!terms.length) return [text];
  terms.sort((a, b) => b.term.length - a.term.length);
  const alternatives = terms.map(({ term }) => `(${buildTermPattern(term)})`).join("|");
  const pattern = new RegExp(`${WORD_BOUNDARY}(?:${alternatives})${WORD_BOUNDARY}`, "giv");
  const nodes = [];
  let offset = 0;
  for (const match of text.matchAll(pattern)) {
    const { side } = terms[match.slice(1).findIndex(Boolean)];
    nodes.push(text.slice(offset, match.index), createElement("mark", side, match[0]));
    offset = match.index + match[0].length;
  }
  return [...nodes, text.slice(offset)];
}

function createEstimate([lower, mean, upper], scale) {
  const formatValue = data.isRatio ? formatPercent : (value) => value.toFixed(upper < 20 ? 1 : 0);
  const range = createElement("span", "range");
  range.style.insetInline = `${formatPercent(lower / scale)} ${formatPercent(1 - upper / scale)}`;
  const point = createElement("span", "point");
  point.style.left = formatPercent(mean / scale);
  return createElement(
    "p",
    "estimate",
    createElement("b", "", `${formatValue(mean)} ${data.isRatio ? "helpful" : "adjusted votes"}`),
    createElement("span", "track", range, point),
    createElement("span", "note", `${formatValue(lower)} to ${formatValue(upper)}`),
  );
}

function createReasonList(review) {
  const listStatements = (isWriting) =>
    review.reasons
      .filter((reason) => reason[2] === isWriting)
      .map(([statement, contribution]) => {
        const side = contribution > 0 ? "gain" : "loss";
        const effect = createElement("b", `badge ${side}`, formatEffect(contribution));
        return createElement("p", "", effect, createElement("bdi", "", statement));
      });
  const sections = [
    ["Writing", listStatements(true)],
    ["Context", listStatements(false)],
    ["Position", review.position.map((statement) => createElement("p", "", statement))],
  ];
  const entries = sections
    .filter(([, rows]) => rows.length)
    .flatMap(([label, rows]) => [createElement("dt", "", label), createElement("dd", "", ...rows)]);
  return createElement("dl", "reasons", ...entries);
}

function createCard(review, rank, annotation, scale) {
  const title = createElement("h4", "", ...markTerms(review.title, review));
  const text = createElement("p", "text", ...markTerms(review.text || "(no text)", review));
  title.dir = text.dir = "auto";
  const toggle = createElement("button", "", "Show more");
  toggle.onclick = () => {
    toggle.textContent = text.classList.toggle("open") ? "Show less" : "Show more";
  };
  new ResizeObserver(() => {
    toggle.hidden = !text.classList.contains("open") && text.scrollHeight <= text.clientHeight + 1;
  }).observe(text);
  const ratingClass = `rating ${CLASS_NAMES[review.ratingClass]}`;
  const header = createElement(
    "p",
    "card-header",
    createElement("b", "position", String(rank)),
    review.rating !== null && createElement("span", ratingClass, formatRating(review)),
    createElement("span", "", review.date),
    createElement("bdi", "annotation", annotation),
  );
  const body = createElement("div", "body", review.title && title, text, toggle);
  const estimate = createEstimate(review.posterior, scale);
  return createElement("article", "panel", header, body, estimate, createReasonList(review));
}

function computeScale(reviews) {
  return data.isRatio ? 1 : Math.max(0.1, ...reviews.map((review) => review.posterior[2]));
}

function createRatingMix(label, counts) {
  const total = counts[0] + counts[1] + counts[2];
  const segments = counts.map((count, index) => {
    const segment = createElement("span", CLASS_NAMES[index]);
    segment.style.flexGrow = count;
    segment.title = `${formatPercent(count / total)} ${CLASS_NAMES[index]}`;
    return segment;
  });
  const [critical, , positive] = counts.map((count) => formatPercent(count / total));
  return [
    createElement("span", "", label),
    createElement("span", "stack", ...segments),
    createElement("span", "shares", `${critical} critical, ${positive} positive`),
  ];
}

function showOrder(item, order, otherOrder, otherLabel) {
  const reviews = item.reviews.filter((review) => review[order] <= data.pageSize);
  const cards = reviews
    .sort((a, b) => a[order] - b[order])
    .map((review) => {
      const annotation = `No. ${review[otherOrder].toLocaleString("en")} in ${otherLabel}`;
      const position = review.position.filter(
        (statement) => order === "model" || !statement.startsWith("moved up"),
      );
      return createCard({ ...review, position }, review[order], annotation, computeScale(item.reviews));
    });
  document.querySelector(`#${order} .reviews`).replaceChildren(...cards);
  const counts = CLASS_NAMES.map(
    (_, index) => reviews.filter((review) => review.ratingClass === index).length,
  );
  const mix = document.querySelector(`#${order} .mix`);
  mix.hidden = !data.hasRatings;
  mix.replaceChildren(
    ...createRatingMix("This page", counts),
    ...createRatingMix("All reviews", item.classCounts),
  );
}

const search = document.getElementById("search");
const select = document.getElementById("item");

function showSelectedItem() {
  const item = data.items[select.value];
  document.getElementById("comparison").hidden = select.disabled = !item;
  if (!item) return;
  showOrder(item, "model", "baseline", data.baselineLabel.toLowerCase());
  showOrder(item, "baseline", "model", "this ranking");
}

// Items whose name matches come first, and then those with a matching review.
function filterItems() {
  const query = search.value.trim().toLowerCase();
  const containsQuery = (text) => text.toLowerCase().includes(query);
  const indices = [...data.items.keys()];
  const matches = new Set([
    ...indices.filter((index) => containsQuery(data.items[index].name)),
    ...indices.filter((index) =>
      data.items[index].reviews.some(({ title, text }) => containsQuery(`${title}\n${text}`)),
    ),
  ]);
  const options = [...matches].map((index) => {
    const { name, size } = data.items[index];
    return new Option(`${name} (${formatCount(size, "review")})`, index);
  });
  select.replaceChildren(...options);
  document.getElementById("status").textContent = options.length
    ? `${query ? `${options.length} of ` : ""}${formatCount(data.items.length, "item")}`
    : "No item matches";
  showSelectedItem();
}

search.oninput = filterItems;
select.onchange = showSelectedItem;
search.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !select.length) return;
  event.preventDefault();
  select.selectedIndex = (select.selectedIndex + step + select.length) % select.length;
  showSelectedItem();
};
filterItems();
const unvotedCards = data.unvoted.map((review, index) =>
  createCard(review, index + 1, review.item, computeScale(data.unvoted)),
);
document.getElementById("unvoted").append(...unvotedCards);
