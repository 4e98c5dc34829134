// Prints each file that its arguments name within its own folder, and then its property Database.
foreach (string name in args) System.Console.WriteLine(System.IO.File.ReadAllText(System.AppContext.BaseDirectory + name));
System.Console.WriteLine(System.AppContext.GetData("Database"));
