drawSummary();
drawTimeline();
drawRanges();
drawFailures();
drawFindings();
startTable();
drawView();
addEventListener("popstate", drawView);
$("main").hidden = false;
