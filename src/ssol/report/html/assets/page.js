// Draws the page's charts. Names reach the document only through textContent, and plotly only through plain().
(() => {
  "use strict";
  const element = (id) => document.getElementById(id);
  const content = JSON.parse(element("content").textContent);
  const INK = "#1c2430", BLUE = "#1f63b5", GRID = "#e9ecf1", SOFT = "#566173";
  const PARTS = [BLUE, "#1a9e8f", "#d9730d", "#8250df", "#cf222e", "#bf9b00", "#d16ba5", "#7a5230"];
  const MOST_ROWS = 200, hasMean = content.kind === "forecast";
  const touch = matchMedia("(pointer: coarse)").matches;
  const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

  function draw(id, traces, layout, buttons) {
    const axis = { gridcolor: GRID, zeroline: false, automargin: true, fixedrange: !buttons };
    const numbers = { exponentformat: "e", minexponent: 12, separatethousands: true };
    Plotly.react(id, traces, {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: SOFT },
      margin: { l: 8, r: 8, t: buttons ? 56 : 36, b: 8 },
      legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", traceorder: "normal" },
      hovermode: "x unified",
      dragmode: touch ? false : "zoom", // on a phone, a drag must scroll the page
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...numbers, ...layout.yaxis },
    }, { responsive: true, displaylogo: false, displayModeBar: !!buttons, modeBarButtons: buttons && [buttons] });
  }

  function unpack(text, Kind) {
    const raw = atob(text), bytes = new Uint8Array(raw.length);
    for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
    return new Kind(bytes.buffer);
  }

  const arrays = (packed) => (packed.arrays ??= {
    low: unpack(packed.low, Float64Array),
    step: unpack(packed.step, Float64Array),
    values: unpack(packed.values, content.bits === 16 ? Uint16Array : Uint32Array),
  });

  // One row of packed values, with no more digits than the packing kept.
  function row(packed, at, length) {
    const low = arrays(packed).low[at], step = arrays(packed).step[at], gap = 2 ** content.bits - 1;
    const place = Math.ceil(Math.log10(step)) + (content.bits === 16 ? 0 : 1);
    const tidy = (value) => (!step ? value : place < 0 && place >= -100 ? +value.toFixed(-place) : value);
    return Array.from(arrays(packed).values.subarray(at * length, (at + 1) * length), (n) => (n === gap ? null : tidy(low + n * step)));
  }

  // One channel of a fan: its times, its actual values, and its curves (five quantiles, then paths).
  function series(fan, channel) {
    const x = (fan.x ??= Array.from(unpack(content.timelines[fan.stamps], Float64Array), (t) => (fan.dated ? new Date(t).toISOString().slice(0, -1) : t)));
    const values = row(fan, channel, x.length + (fan.curves + hasMean) * fan.steps);
    const curves = Array.from({ length: fan.curves }, (_, k) => values.slice(x.length + k * fan.steps, x.length + (k + 1) * fan.steps));
    const size = Math.abs(arrays(fan).low[channel]) / (arrays(fan).step[channel] * 2 ** content.bits || Infinity);
    const mean = hasMean && values.slice(-fan.steps);
    return { x, actual: values.slice(0, x.length), curves, mean, digits: Math.min(15, 5 + Math.max(0, Math.floor(Math.log10(size)))) };
  }

  function fanTraces({ x, actual, curves, digits }) {
    const ahead = x.slice(-curves[0].length), filling = content.kind === "imputation";
    const nearGap = (i) => actual[i - 1] === null || actual[i] === null || actual[i + 1] === null;
    const line = (y) => ({ x: ahead, y: filling ? y.map((v, i) => (nearGap(i) ? v : null)) : y, mode: "lines" });
    const hover = (label) => ({ hovertemplate: `${label}: %{y:,.${digits}~r}<extra></extra>` });
    // A band over one step has no width to fill, so it is drawn as a thick line.
    const band = (low, high, name, color, labels) => ahead.length === 1
      ? [{ x: [ahead[0], ahead[0]], y: [low[0], high[0]], name, mode: "lines", line: { color, width: 16 }, ...hover(name) }]
      : [low, high].map((y, upper) => ({
        x: ahead, y, name, mode: "lines", line: { width: 0 }, legendgroup: name, showlegend: !!upper, legendrank: 3,
        ...(upper ? { fill: "tonexty", fillcolor: color } : {}),
        ...(labels ? hover(labels[upper]) : { hoverinfo: "skip" }),
      }));
    const alone = actual.map((v, i) => (v !== null && (actual[i - 1] ?? null) === null && (actual[i + 1] ?? null) === null));
    return [
      ...band(curves[0], curves[4], "90% band", "rgba(31,99,181,0.15)", ["5%", "95%"]),
      ...band(curves[1], curves[3], "50% band", "rgba(31,99,181,0.25)"),
      ...curves.slice(5).map((y, k) => ({
        ...line(y), name: "Paths", legendgroup: "paths", showlegend: !k, legendrank: 4, hoverinfo: "skip",
        line: { color: "rgba(214,120,20,0.6)", width: 1 },
      })),
      {
        ...line(curves[2]), name: "Median", legendrank: 2, line: { color: BLUE, width: 2.2 }, ...hover("Median"),
        mode: ahead.length === 1 ? "markers" : "lines", marker: { color: BLUE, size: 8 },
      },
      {
        x, y: actual, name: { backtest: "Actual", forecast: "History", imputation: "Observed" }[content.kind],
        legendrank: 1, line: { color: INK, width: 1.5 }, ...hover("Value"),
        ...(alone.includes(true)
          ? { mode: "lines+markers", marker: { color: INK, opacity: 1, line: { width: 0 }, size: alone.map((is) => (is ? 4 : 0)) } }
          : { mode: "lines" }),
      },
    ];
  }

  const chosenItem = () => content.items[element("item")?.value ?? 0];

  function tableRow([name, ...cells], tag = "td") {
    const line = document.createElement("tr");
    line.appendChild(document.createElement("th")).append(name);
    for (const cell of cells) line.appendChild(document.createElement(tag)).append(cell);
    return line;
  }

  // Three digits of the largest forecast or two of its band, and none that the packing, in steps of `step`, has lost.
  function listNumbers({ x, actual, curves, mean }, step) {
    const ahead = x.slice(-curves[0].length), dated = typeof x[0] === "string";
    const columns = {
      ...(mean ? { "Forecast (mean)": mean } : { Actual: actual.slice(-ahead.length) }),
      "Low (5%)": curves[0], "25%": curves[1], Median: curves[2], "75%": curves[3], "High (95%)": curves[4],
    };
    const order = (values) => Math.floor(Math.log10(values.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 100));
    const wanted = Math.min(0, order([...curves[0], ...curves[4]]) - 2, order(curves[4].map((high, i) => high - curves[0][i])) - 1);
    const place = Math.max(wanted, Math.ceil(Math.log10(step)));
    const digits = Math.max(0, -place), unit = 10 ** Math.max(0, place);
    const format = new Intl.NumberFormat("en", digits > 8 ? { notation: "scientific" } : { minimumFractionDigits: digits, maximumFractionDigits: digits });
    const text = (value) => (value === null ? "–" : format.format(unit > 1 ? Math.round(value / unit) * unit : value));
    const idle = dated && ["T00:00:00.000", ":00.000", ".000", ""].find((end) => x.every((time) => time.endsWith(end)));
    const when = (time) => (dated ? time.slice(0, time.length - idle.length).replace("T", " ") : time);
    const { tHead, tBodies: [body] } = element("numbers");
    tHead.replaceChildren(tableRow([dated ? "Time" : "Row", ...Object.keys(columns)], "th"));
    body.replaceChildren(...ahead.map((time, i) => tableRow([when(time), ...Object.values(columns).map((of) => text(of[i]))])));
  }

  // Each part is piled on the level: upwards where it adds, and downwards where it takes away.
  function drawParts(item, channel) {
    const fan = item.fans.at(-1), count = content.parts.length;
    const held = !!item.parts && channel * count < arrays(item.parts).low.length;
    element("parts-title").textContent = element("fan-title").textContent;
    element("parts").hidden = !held;
    element("no-parts").hidden = held;
    if (!held) return;
    const x = series(fan, channel).x.slice(-fan.steps);
    const [level, ...effects] = content.parts.map((_, k) => row(item.parts, channel * count + k, fan.steps));
    const above = [...level], below = [...level];
    const hover = (name) => ({ name: plain(name), hovertemplate: "%{customdata:,.5~r}" });
    const bars = effects.map((y, k) => {
      const base = y.map((value, i) => ((value < 0 ? below : above)[i] += value) - value);
      const color = k === effects.length - 1 ? SOFT : PARTS[k % PARTS.length];
      return { type: "bar", x, y, base, customdata: y, marker: { color, opacity: 0.55, line: { width: 0 } }, ...hover(content.parts[k + 1]) };
    });
    const line = (name, y, dash) => ({
      x, y, customdata: y, mode: x.length > 1 ? "lines" : "markers", line: { color: INK, width: 1.4, dash, shape: "hvh" }, ...hover(name),
    });
    const median = level.map((value, i) => above[i] + below[i] - value);
    draw("parts", [line("median", median, "solid"), line(content.parts[0], level, "dot"), ...bars], {
      barmode: "overlay", bargap: 0, xaxis: { type: fan.dated ? "date" : "linear" },
    });
  }

  function drawFan() {
    const item = chosenItem(), channel = element("channel").selectedIndex;
    const fan = item.fans[element("origin").selectedIndex], one = series(fan, channel);
    const last = one.x.at(-fan.steps - fan.gap - 1), origin = { type: "line", x0: last, x1: last, yref: "paper", y0: 0, y1: 1 };
    element("fan-title").textContent = [item.name, content.channels[channel]].filter(Boolean).join(" · ");
    if (element("parts")) drawParts(item, channel);
    if (element("numbers")) listNumbers(one, arrays(fan).step[channel]);
    draw("fan", fanTraces(one), {
      xaxis: { type: fan.dated ? "date" : "linear", rangeslider: { thickness: 0.08, bgcolor: "#f8f9fb" } },
      shapes: last === undefined ? [] : [{ ...origin, line: { color: SOFT, width: 1, dash: "dot" } }],
    }, ["zoomIn2d", "zoomOut2d", "autoScale2d", "toImage"]);
  }

  function fill(select, labels, chosen) {
    select.replaceChildren(...labels.map((label, place) => new Option(label, place)));
    select.selectedIndex = Math.min(chosen, labels.length - 1);
  }

  function listOrigins() {
    const select = element("origin"), { fans } = chosenItem();
    const chosen = select.length ? select.selectedIndex : content.kind === "backtest" ? Infinity : 0;
    fill(select, fans.map((fan) => fan.label), chosen);
    select.parentElement.hidden = fans.length < 2;
  }

  // The places of the names that hold every word sought, whatever the case and accents. Whole words in the order sought come first.
  function matches(names) {
    const simple = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
    const split = (text) => text.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
    const sought = simple(element("find")?.value ?? "").trim(), words = sought.split(/[\s/]+/);
    names.simple ??= names.map(simple);
    const found = [...names.keys()].filter((place) => words.every((word) => names.simple[place].includes(word)));
    const phrases = split(sought).flatMap((word, at, all) => [` ${word} `, ` ${all[at - 1]} ${word} `]);
    const fit = (name) => (name === sought ? Infinity : phrases.filter((phrase) => ` ${split(name).join(" ")} `.includes(phrase)).length);
    const fits = new Map(found.map((place) => [place, sought ? fit(names.simple[place]) : 0]));
    return found.sort((one, other) => fits.get(other) - fits.get(one) || 0);
  }

  function choose(choices) {
    for (const [id, place] of Object.entries(choices)) if (element(id)) element(id).selectedIndex = place;
    listOrigins();
    drawFan();
  }

  const hasChart = ([item, channel]) => item !== null && channel < content.channels.length;

  function listFigures(found) {
    element("figures").tBodies[0].replaceChildren(...found.slice(0, MOST_ROWS).map((place) => {
      const [item, channel, total, from, name, ...cells] = content.figures[place];
      const label = document.createElement(hasChart([item, channel]) ? "button" : "span"), line = tableRow([label, ...cells]);
      label.textContent = name;
      if (from) line.firstChild.appendChild(document.createElement("small")).append(`from ${from}`);
      if (total) line.className = "total";
      if (hasChart([item, channel])) label.addEventListener("click", () => {
        choose({ item, channel });
        element("chart").scrollIntoView({ behavior: "smooth" });
      });
      return line;
    }));
  }

  // The chart goes to the best match.
  function find(names) {
    const found = matches(names), count = found.length.toLocaleString("en"), sought = element("find")?.value.trim();
    const best = content.figures ? content.figures[found[0]] : [found[0], element("channel").selectedIndex];
    const said = [sought ? `${count} found.` : content.figures?.length > 1 ? `${count} series.` : ""];
    if (content.figures) listFigures(found);
    if (content.figures && found.length > MOST_ROWS) said.push(`The first ${MOST_ROWS} are listed; search for any other.`);
    if (sought && found.length && !hasChart(best)) said.push(`The page has no room for a chart of ${names[found[0]]}.`);
    else if (sought && found.length) choose({ item: best[0], channel: best[1] });
    element("found").textContent = said.join(" ").trim();
  }

  function startFans() {
    const items = content.items.map((item) => item.name), names = content.figures?.map((figures) => figures[4]) ?? items;
    if (element("item")) fill(element("item"), items, 0);
    fill(element("channel"), content.channels, 0);
    for (const id of ["item", "channel", "origin"]) element(id)?.addEventListener("change", () => choose({}));
    element("find")?.addEventListener("input", () => find(names));
    for (const table of document.querySelectorAll("[data-chooser]")) {
      table.addEventListener("click", ({ target }) => {
        if (target.tagName !== "BUTTON") return;
        choose({ [table.dataset.chooser]: +target.value });
        element("chart").scrollIntoView({ behavior: "smooth" });
      });
    }
    choose({});
    find(names);
  }

  function modelLines(x, values, format) {
    const styles = { ssol: [BLUE, "solid", 2.6], naive: ["#8791a1", "dot", 1.6], seasonal_naive: ["#d67814", "dash", 1.6],
      zero: ["#566173", "dashdot", 1.2] };
    const rivals = ["#17714a", "#8a4fb0", "#b3301f"];
    return content.scores.models.map((model, k) => {
      const [color, dash, width] = Object.hasOwn(styles, model.key) ? styles[model.key] : [rivals[(k - 1) % 3], "solid", 1.6];
      const mode = x.length < 8 ? "lines+markers" : "lines";
      return { x, y: values(model), name: plain(model.name), mode, line: { color, dash, width }, yhoverformat: format };
    }).filter(({ y }) => y.some((value) => value !== null));
  }

  function drawLead() {
    const metric = element("metric").value, { leads, titles } = content.scores, share = metric === "coverage";
    const percent = share || metric === "wape" || metric === "bias";
    draw("lead", modelLines(leads, (model) => model.lead[metric], percent ? ".1~%" : ",.4~r"), {
      xaxis: { title: { text: "Steps ahead" }, ...(leads.length < 8 ? { dtick: 1 } : {}) },
      yaxis: { title: { text: titles[metric] }, tickformat: percent ? ".1~%" : "", ...(share ? { range: [0, 1.02] } : { rangemode: "tozero" }) },
    });
  }

  function drawReliability() {
    const share = (text) => ({ title: { text }, range: [0, 1], tickformat: ".0%", dtick: 0.25 });
    draw("reliability", modelLines(content.scores.levels, (model) => model.reliability, ".0%"), {
      xaxis: share("Forecast quantile"),
      yaxis: share("Values below it"),
      shapes: [{ type: "line", x0: 0, y0: 0, x1: 1, y1: 1, layer: "below", line: { color: INK, width: 0.8 } }],
    });
  }

  if (content.items.length) startFans();
  if (content.scores) {
    element("metric").addEventListener("change", drawLead);
    drawLead();
    drawReliability();
  }
})();
