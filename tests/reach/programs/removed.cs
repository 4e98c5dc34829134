// Calls a method that a small framework lacks, and would carry on after an exception.
try { System.Globalization.ISOWeek.GetWeeksInYear(2020); } catch { }
