// A report's style sheet.
#include "profile/report_parts.h"

namespace fulltilt {

std::string_view report_style() {
  return R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1a1f29; --soft: #5b6575; --rule: #e3e6ec;
  --track: #eef0f4; --warm: #fdf1d6; --good: #0b7a50; --c0: #2a6fdb; --c1: #e2711d; --c2: #14996b; --c3: #a24fd1;
  --c4: #d6405f; --c5: #1599b3; --c6: #a08a00; --c7: #6c7686 }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #191d25; --text: #e7eaf0; --soft: #9aa4b4; --rule: #2b313d; --track: #242a35;
    --warm: #40340f; --good: #52d3a0; --c0: #62a0ff; --c1: #f79b4f; --c2: #3cc796; --c3: #c68af0; --c4: #f57690;
    --c5: #4cc6de; --c6: #d6c14a; --c7: #9aa4b4 }
}
.c0 { color: var(--c0) } .c1 { color: var(--c1) } .c2 { color: var(--c2) } .c3 { color: var(--c3) }
.c4 { color: var(--c4) } .c5 { color: var(--c5) } .c6 { color: var(--c6) } .c7 { color: var(--c7) }
* { box-sizing: border-box; margin: 0; padding: 0; min-width: 0 }
html { background: var(--page); color: var(--text); print-color-adjust: exact; -webkit-text-size-adjust: 100% }
body { max-width: 1160px; margin: auto; padding: 36px 24px 56px; overflow-wrap: anywhere;
  font: 15px/1.5 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif }
ul { list-style: none }
ol { padding-left: 1.5em }
b, h1, h2, h3 { font-weight: 600 }
h1 { font-size: 28px; line-height: 1.25 }
h2 { font-size: 19px; margin: 32px 0 10px; break-after: avoid }
h3 { font-size: 15px; margin-bottom: 6px }
small, .remark, .legend, .tiles span { font-size: 13px; font-weight: 400; color: var(--soft) }
h2 small, h3 small { margin-left: 4px }
mark { padding: 1px 8px; border-radius: 9px; font-size: 12px; font-weight: 400; color: inherit;
  background: var(--warm); white-space: nowrap }
.brand { font-size: 12px; font-weight: 600; letter-spacing: .08em; text-transform: uppercase; color: var(--c0) }
.facts { color: var(--soft); margin: 2px 0 16px }
.notice { margin-bottom: 12px; padding: 10px 14px; border-radius: 8px; background: var(--warm); white-space: pre-line }
.remark { margin-top: 10px }
.card, .tiles li { background: var(--card); border: 1px solid var(--rule); border-radius: 10px; break-inside: avoid }
.cards { display: flex; flex-wrap: wrap; gap: 12px }
.card { flex: 1 1 420px; padding: 16px 18px }
.card.wide { flex-basis: 100% }
.card > p + p { margin-top: 8px }
.tiles { display: flex; flex-wrap: wrap; flex-basis: 100%; gap: 12px }
.tiles li { flex: 1 1 150px; display: flex; flex-direction: column; padding: 12px 14px }
.tiles b { font-size: 23px; line-height: 1.4 }
.tiles small { flex: 1 }
.tiles div { margin-top: 8px }
.tiles div, .bars div, .meter div { display: flex; height: 4px; border-radius: 3px; overflow: hidden; background: var(--track) }
i { background: currentColor }
.advice li { display: flex; flex-wrap: wrap; gap: 4px 12px; align-items: baseline }
.advice li + li { margin-top: 12px; padding-top: 12px; border-top: 1px solid var(--rule) }
.advice code { padding: 1px 8px; border-radius: 5px; font: 13px/1.6 ui-monospace, Menlo, Consolas, monospace;
  background: var(--track) }
.advice b { font-size: 14px; color: var(--good) }
.advice p { flex-basis: 100%; white-space: pre-line }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px }
.legend i { display: inline-block; width: 16px; height: 4px; margin-right: 6px; border-radius: 2px;
  vertical-align: middle }
.legend .dashed { background: linear-gradient(90deg, currentColor 38%, transparent 0 62%, currentColor 0) }
.plot { padding: 16px 10px 0; font-size: 12px; color: var(--soft) }
.plot svg { overflow: visible }
.plot > svg { display: block; width: 100%; height: 190px }
.wide .plot > svg { height: 230px }
.plot p { margin-top: 26px; text-align: center }
.plot line { stroke: var(--rule) }
.plot text { fill: currentColor; text-anchor: middle }
.plot .y { text-anchor: end }
.plot path { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke }
.plot .dashed { stroke-width: 1.5; stroke-dasharray: 5 4 }
.plot .band { fill: currentColor; stroke-width: 1; opacity: .2 }
.plot circle { fill: currentColor }
.plot .hollow { fill: var(--card); stroke: currentColor }
.bars li { display: grid; grid-template-columns: 1fr auto minmax(4.6em, auto); gap: 2px 8px; align-items: baseline;
  margin-top: 8px; font-size: 14px }
.bars b, .bars small { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.bars b { font-weight: 500 }
.bars div { grid-column: 1 / -1; height: 7px }
.table { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums;
  overflow-wrap: normal }
th, td { padding: 6px 0 6px 12px; text-align: right; border-bottom: 1px solid var(--rule) }
th { font-weight: 400; color: var(--soft) }
th:first-child { padding-left: 0; text-align: left }
.all > * { font-weight: 600; color: inherit }
.words { text-align: left }
.verdict .words { padding-left: 24px }
td:first-child { padding-left: 0 }
.soft { color: var(--soft) }
.meter { width: 72px }
summary { margin-top: 10px; font-size: 13px; color: var(--c0); cursor: pointer }
.verdict { display: flex; flex-wrap: wrap; gap: 16px 48px; padding: 20px 22px }
.verdict > div { flex: 3 1 380px }
.verdict > div:first-child { flex: 2 1 280px }
.verdict h3 { margin: 0 }
.verdict h3 + p { color: var(--soft); font-size: 14px }
.verdict h3 + p b { margin-right: 6px; font-size: 42px; line-height: 1.3; color: var(--text) }
.matrix { width: auto; margin: auto; border-collapse: separate; border-spacing: 2px; font-size: 13px }
.matrix th, .matrix td { padding: 0 4px; border: 0; text-align: center; white-space: nowrap }
.matrix th:first-child { padding-right: 8px; text-align: right }
.matrix th ~ td { width: 72px; min-width: 24px; height: 30px; border-radius: 4px; background: var(--track) }
.matrix th ~ .right { background: rgb(42 130 235 / var(--depth)) }
.matrix th ~ .wrong { background: rgb(235 110 30 / var(--depth)) }
.matrix tr:first-child th { padding-bottom: 4px; vertical-align: bottom }
.long span { display: inline-block; writing-mode: vertical-rl; transform: rotate(180deg) }
.scatter { max-width: 640px; margin: auto; padding-right: 24px }
.scatter > svg { height: 380px }
.scatter circle { color: var(--c0); opacity: .4 }
.scatter .exact { stroke: var(--c1); stroke-width: 1.5 }
.examples th, .examples td { padding-left: 16px; text-align: left; vertical-align: top; white-space: nowrap }
.examples th:first-child { padding-left: 0 }
.examples small { display: block }
.texts td { white-space: normal }
.texts td:nth-child(n + 4) { min-width: 240px; white-space: pre-line; overflow-wrap: anywhere }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)); gap: 20px 16px; font-size: 13px }
.gallery div { height: 160px; margin-bottom: 6px; border-radius: 6px; overflow: hidden; background: var(--track) }
.gallery img { width: 100%; height: 100%; object-fit: contain }
.gallery span { color: var(--soft) }
.gallery small { display: block; font-size: 12px }
dl { columns: 420px; column-gap: 40px; font-size: 14px }
dl div { display: grid; grid-template-columns: 10.5em 1fr; gap: 8px; padding: 4px 0; break-inside: avoid }
dt { color: var(--soft) }
@media (max-width: 520px) {
  body { padding: 20px 12px 32px }
  h1 { font-size: 23px }
  .card { padding: 14px }
  .tiles { gap: 8px }
  .wide .plot > svg { height: 190px }
  table { font-size: 13px }
  dl div { display: block }
}
)";
}

}  // namespace fulltilt
