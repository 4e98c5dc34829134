// Runs in the compiler's own instance, and keeps what Roslyn has learned of each script and its references.

using System.Collections.Immutable;
using System.Globalization;
using System.Reflection;
using System.Text;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.Diagnostics;
using Microsoft.CodeAnalysis.Text;

static class Driver
{
    const int MostProjects = 16;
    // The attributes that the SDK's source generators answer to. Running those takes longer than all the rest.
    static readonly string[] Generated =
        ["GeneratedRegex", "JsonSerializable", "LibraryImport", "GeneratedCom", "JSImport", "JSExport"];

    static readonly Dictionary<string, Project> projects = [];
    static readonly Dictionary<string, MetadataReference> files = [];
    static ImmutableArray<ISourceGenerator> generators;

    sealed record Project(string[] Arguments, byte[][] References, CSharpCommandLineArguments Parsed, CSharpCompilation Empty)
    {
        public Dictionary<(string, string), SyntaxTree> Trees = [];
        public GeneratorDriver? Generators;
        // Roslyn holds the symbols of references weakly.
        public Compilation? Last;
    }

    sealed class Loader : IAnalyzerAssemblyLoader
    {
        public void AddDependencyLocation(string path) { }
        public Assembly LoadFromPath(string path) => Assembly.LoadFrom(path);
    }

    // Gives the library, or null, and the diagnostics as csc prints them.
    static (byte[]?, string) Compile(
        string name, string[] arguments, (string, string)[] sources, byte[][] references, (string, byte[])[] resources, bool isConsole)
    {
        if (!projects.TryGetValue(name, out var project) || !project.Arguments.SequenceEqual(arguments)
            || project.References.Length != references.Length || project.References.Zip(references).Any(it => !it.First.SequenceEqual(it.Second)))
        {
            var opened = Open(name, arguments, references, isConsole);
            if (projects.Count >= MostProjects) projects.Clear();
            projects[name] = project = opened;
        }
        var parsing = project.Parsed.ParseOptions.WithKind(isConsole ? SourceCodeKind.Script : SourceCodeKind.Regular);
        project.Trees = sources.ToDictionary(it => it, it => project.Trees.GetValueOrDefault(it) ?? Parse(it.Item1, it.Item2, parsing));
        Compilation compilation = project.Empty.AddSyntaxTrees(project.Trees.Values);

        ImmutableArray<Diagnostic> ofGenerators = [];
        if (!isConsole && sources.Any(source => Generated.Any(source.Item2.Contains)))
        {
            if (generators.IsDefault)
                generators = [.. project.Parsed.AnalyzerReferences.SelectMany(it => new AnalyzerFileReference(it.FilePath, new Loader()).GetGenerators(LanguageNames.CSharp))];
            project.Generators ??= CSharpGeneratorDriver.Create(generators, parseOptions: parsing);
            project.Generators = project.Generators.RunGeneratorsAndUpdateCompilation(compilation, out compilation, out ofGenerators);
        }
        var library = new MemoryStream();
        var embedded = resources.Select(it => new ResourceDescription(it.Item1, () => new MemoryStream(it.Item2), isPublic: true));
        var emitted = compilation.Emit(library, manifestResources: embedded.ToArray(), options: project.Parsed.EmitOptions);
        project.Last = compilation;

        var shown = project.Parsed.Errors.Concat(ofGenerators).Concat(emitted.Diagnostics)
            .Where(it => it.Severity >= DiagnosticSeverity.Warning && !it.IsSuppressed).ToArray();
        var lines = shown.Select(it => CSharpDiagnosticFormatter.Instance.Format(it, CultureInfo.InvariantCulture))
            .Select(line => (line.StartsWith("./") ? line[2..] : line) + "\n");
        return (emitted.Success && shown.All(it => it.Severity != DiagnosticSeverity.Error) ? library.ToArray() : null, string.Concat(lines));
    }

    static SyntaxTree Parse(string file, string text, CSharpParseOptions options) => CSharpSyntaxTree.ParseText(
        SourceText.From(text.TrimStart('\uFEFF'), Encoding.UTF8, SourceHashAlgorithm.Sha256), options, Path.Combine(".", file));

    static Project Open(string name, string[] arguments, byte[][] references, bool isConsole)
    {
        var parsed = CSharpCommandLineParser.Default.Parse([.. arguments, "-out:script.dll", "script.cs"], "/", sdkDirectory: null);
        MetadataReference FromFile(string path) => files.GetValueOrDefault(path) ?? (files[path] = MetadataReference.CreateFromFile(path));
        var all = parsed.MetadataReferences.Select(it => FromFile(it.Reference)).Concat(references.Select(it => MetadataReference.CreateFromImage(it)));
        var options = parsed.CompilationOptions.WithModuleName(name + ".dll").WithConcurrentBuild(false)
            .WithAssemblyIdentityComparer(DesktopAssemblyIdentityComparer.Default);
        var empty = isConsole
            ? CSharpCompilation.CreateScriptCompilation(name, null, all, ForConsole(options))
            : CSharpCompilation.Create(name, null, all, options);
        // Each compilation that is derived from it then shares its bound references.
        _ = empty.Assembly;
        return new(arguments, references, parsed, empty);
    }

    // A console may use private members, which only an internal option allows.
    static CSharpCompilationOptions ForConsole(CSharpCompilationOptions options)
    {
        var usings = "System System.Collections.Generic System.IO System.Linq System.Threading System.Threading.Tasks";
        options = options.WithScriptClassName("Submission#0").WithUsings(usings.Split(' ')).WithMetadataImportOptions(MetadataImportOptions.All);
        var withFlags = typeof(CSharpCompilationOptions).GetMethod("WithTopLevelBinderFlags", BindingFlags.Instance | BindingFlags.NonPublic);
        return (CSharpCompilationOptions?)withFlags?.Invoke(options, [Enum.Parse(withFlags.GetParameters()[0].ParameterType, "IgnoreAccessibility")]) ?? options;
    }
}
