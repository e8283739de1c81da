// The HTML report's style. A tone's class sets --ink and --tint, and shapes take theirs from those.
R"css(
:root { color-scheme: light dark; --page: #fff; --panel: #f5f6f8; --text: #1b1f27; --dim: #5b6472;
  --rule: #dde1e7; --edge: #8b94a3; --green: #146c36; --red: #c01c28; --amber: #8a5700;
  --blue: #1d5fc2; --violet: #7440c4; --green-tint: #e6f5ea; --red-tint: #fdebec;
  --amber-tint: #fdf2d7; --blue-tint: #e8f0fd; --violet-tint: #f1eafc;
  --mono: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --panel: #1c2029; --text: #e4e8ef; --dim: #9ba5b5; --rule: #313845;
    --edge: #6e7889; --green: #63d28a; --red: #ff8589; --amber: #ecb94e; --blue: #80b2ff;
    --violet: #c2a1ff; --green-tint: #142c1e; --red-tint: #391b1f; --amber-tint: #322811;
    --blue-tint: #17263f; --violet-tint: #2a2040 } }
.pass { --ink: var(--green); --tint: var(--green-tint) }
.fail, .over, .offending, .alarm { --ink: var(--red); --tint: var(--red-tint) }
.open, .unreached { --ink: var(--amber); --tint: var(--amber-tint) }
.tested, .under, .entry { --ink: var(--blue); --tint: var(--blue-tint) }
.fallback { --ink: var(--violet); --tint: var(--violet-tint) }
.idle, .folded { --ink: var(--dim); --tint: var(--panel) }

* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--text); overflow-wrap: anywhere;
  font: 15px/1.5 system-ui, "Segoe UI", Helvetica, Arial, sans-serif }
main { max-width: 1000px; margin: 0 auto; padding: 20px 16px 48px }
h1 { margin: 0; font-size: 22px; font-weight: 600 }
h2 { margin: 28px 0 10px; padding-bottom: 4px; font-size: 17px; border-bottom: 1px solid var(--rule) }
p, ul, figure, details { margin: 8px 0 }
ul { padding-left: 22px }
code, .message, .file { font: 13px/1.5 var(--mono) }
summary { cursor: pointer; color: var(--blue); font-size: 14px }
.note, figcaption, .file { color: var(--dim); font-size: 13px }
.message { white-space: pre-wrap }
header { padding: 16px 20px 8px; border-radius: 10px; background: var(--tint) }
#verdict { display: inline-block; margin-right: 6px; padding: 1px 14px; border-radius: 7px;
  background: var(--ink); color: var(--page); text-transform: uppercase; letter-spacing: .04em }
.alarm { padding: 10px 20px; border-radius: 10px; background: var(--ink); color: var(--page);
  font-weight: 600 }
.tiles { display: grid; gap: 10px; margin-top: 10px;
  grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.tiles div { padding: 10px 14px; border-radius: 10px; background: var(--panel); color: var(--dim);
  font-size: 13px }
.tiles b { display: block; color: var(--text); font-size: 20px; font-weight: 600 }
.badge { display: inline-block; margin-right: 6px; padding: 0 8px; border-radius: 10px;
  background: var(--tint); color: var(--ink); font-size: 12px; line-height: 20px; font-weight: 600;
  white-space: nowrap }
article { margin: 10px 0; padding: 6px 16px 10px; border: 1px solid var(--rule); border-radius: 10px }

.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; overflow-wrap: normal }
th, td { padding: 4px 16px 4px 0; border-bottom: 1px solid var(--rule); text-align: left }
th { color: var(--dim); font-weight: 500; vertical-align: bottom }
td .badge { margin: 1px 0 }
tr:has(:target) { background: var(--blue-tint) }
.long { overflow-wrap: anywhere }
.columns { columns: 280px; font-size: 13px }
.columns ul { margin: 0 }

pre { margin: 4px 0; padding: 6px 0; overflow-x: auto; border-radius: 8px; background: var(--panel);
  tab-size: 4 }
pre code { display: block; width: max-content; min-width: 100% }
.line { display: block; padding-right: 12px }
.line i { display: inline-block; width: 48px; padding-right: 14px; color: var(--dim);
  font-style: normal; text-align: right; user-select: none }
.offending, .unreached, .entry { background: var(--tint); box-shadow: inset 3px 0 var(--ink) }
mark { margin-left: 16px; padding: 0 7px; border-radius: 8px; background: var(--ink);
  color: var(--page); font-size: 11px; user-select: none }
.file { margin-bottom: 0 }

.squares { display: flex; flex-wrap: wrap; gap: 2px; margin-bottom: 14px }
.squares a { width: 11px; height: 11px; border-radius: 2px; background: var(--ink) }
.squares .pass, .squares .idle { opacity: .35 }
.pair { display: grid; gap: 0 32px; grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)) }
.pair > * { min-width: 0 }
.bars { display: grid; grid-template-columns: auto 1fr auto; gap: 5px 10px; align-items: center;
  margin: 8px 0; font-size: 13px; text-align: right }
.bars code { text-align: left }
.bar { height: 10px; border-radius: 5px; background: var(--rule); overflow: hidden }
.bar span { display: block; height: 100%; background: var(--ink) }

svg { display: block }
svg text { fill: var(--text); font: 12px var(--mono) }
svg .dim { fill: var(--dim) }
svg .ink { fill: var(--ink) }
svg .strong { font-weight: 700 }
svg .end { text-anchor: end }
svg .middle { text-anchor: middle }
.plot { width: 100%; max-width: 480px }
.box { fill: var(--tint); stroke: var(--ink) }
.box.pass { fill: var(--panel); stroke-opacity: .55 }
.box.fail { stroke-width: 2 }
.box.fallback, .box.folded { stroke-dasharray: 5 3 }
.chip { fill: var(--page); stroke: var(--rule) }
.edge { fill: none; stroke: var(--edge); stroke-width: 1.4; stroke-linejoin: round }
.grid { stroke: var(--rule) }
.limit { stroke: var(--red); stroke-width: 1.5 }
.beyond { fill: var(--red-tint) }
.dot { fill: var(--ink); fill-opacity: .65 }
.ground { fill: var(--panel); stroke: var(--edge) }
.wrong { fill: var(--red) }
@media (max-width: 600px) {
  h1 { font-size: 18px }
  header, article { padding-left: 12px; padding-right: 12px }
  .graph { zoom: .72 } }
)css"
