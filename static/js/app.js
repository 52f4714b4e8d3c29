// Every page works without these modules; they keep it current and add the keyboard.
import { startCharts } from "./chart.js";
import { startCopy } from "./copy.js";
import { startFilters } from "./filters.js";
import { startKeyboard } from "./keyboard.js";
import { startLive } from "./live.js";
import { startParts } from "./parts.js";
import { startSearch } from "./search.js";
import { startSubmit } from "./submit.js";
import { startTree } from "./tree.js";

startKeyboard();
startSearch();
startCopy();
startParts();
startSubmit();
if (document.getElementById("live")) {
  startLive();
  startFilters();
  startTree();
  startCharts();
}
