// Makes the executables that the SDK would for app.dll, with the SDK's own library: the argument is the blank apphost.
using System.IO;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

HostWriter.CreateAppHost(args[0], "bin/launcher", "../lib/app.dll");
FileSpec[] files = [new("bin/launcher", "launcher"), new("lib/app.dll", "app.dll")];
new Bundler("launcher", Path.GetFullPath("single"), appAssemblyName: "app").GenerateBundle(files);
