drawSummary();
drawTimeline();
drawRanges();
drawFailures();
drawFindings();
startTable();
$("main").hidden = false;
