// An assembly serves for older versions of itself, and a resolver is asked about each version that it cannot serve.
using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.Loader;

static byte[] Build(int major)
{
    var builder = new PersistedAssemblyBuilder(new($"Part, Version={major}.0.0.0"), typeof(object).Assembly);
    builder.DefineDynamicModule("Part");
    var image = new MemoryStream();
    builder.Save(image);
    return image.ToArray();
}

static void Load(AssemblyLoadContext context, string name)
{
    try { Console.WriteLine($"{name}: {context.LoadFromAssemblyName(new(name)).GetName().Version}"); }
    catch (IOException) { Console.WriteLine($"{name}: missing"); }
}

var plugins = new AssemblyLoadContext("plugins");
plugins.LoadFromStream(new MemoryStream(Build(2)));
foreach (string version in new[] { "", ", Version=1.0.0.0", ", Version=2.0", ", Version=2.0.0.1" })
    Load(plugins, "Part" + version);
Load(AssemblyLoadContext.Default, "System.Linq, Version=4.0.0.0");
Load(plugins, "System.Linq, Version=99.0.0.0");

// As F# Interactive has it: one name, and a version for each submission.
var parts = Enumerable.Range(1, 3).Select(major => Assembly.Load(Build(major))).ToArray();
AppDomain.CurrentDomain.AssemblyResolve += (_, e) => parts.FirstOrDefault(part => part.GetName().Version == new AssemblyName(e.Name).Version);
var user = new AssemblyLoadContext("user");
foreach (int major in new[] { 3, 1, 2, 3, 4 })
    Load(user, $"Part, Version={major}.0.0.0");
