// Reads every assembly in a folder with System.Reflection.Metadata, and prints how many there were.
using System;
using System.IO;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;

string[] files = Directory.GetFiles(args[0], "*.dll");
foreach (string file in files)
{
    using var image = new PEReader(File.OpenRead(file));
    if (image.PEHeaders.CorHeader.ManagedNativeHeaderDirectory.Size != 0) throw new Exception($"{file} has native code");
    MetadataReader metadata = image.GetMetadataReader();
    foreach (var entry in image.ReadDebugDirectory())
        if (entry.Type == DebugDirectoryEntryType.CodeView) image.ReadCodeViewDebugDirectoryData(entry);
    foreach (var handle in metadata.MethodDefinitions)
    {
        MethodDefinition method = metadata.GetMethodDefinition(handle);
        metadata.GetString(method.Name);
        if (method.RelativeVirtualAddress == 0) continue;
        MethodBodyBlock body = image.GetMethodBody(method.RelativeVirtualAddress);
        foreach (var region in body.ExceptionRegions)
            if (region.HandlerOffset + region.HandlerLength > body.GetILReader().Length) throw new Exception(file);
    }
}
Console.WriteLine(files.Length);
