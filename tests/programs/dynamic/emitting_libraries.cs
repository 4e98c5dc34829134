// Parts of the class library that write code of their own: serializers, compiled regular expressions and XSLT.
using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.Serialization;
using System.Runtime.Serialization.Json;
using System.Text;
using System.Text.RegularExpressions;
using System.Xml;
using System.Xml.Serialization;
using System.Xml.Xsl;

[DataContract]
public class Order
{
    [DataMember, XmlAttribute] public int Number;
    [DataMember] public List<decimal> Prices { get; set; }
    [DataMember] public DayOfWeek? Day;
    public override string ToString() => $"{Number} {Prices[1]} {Day}";
}

static class Program
{
    static void Main()
    {
        var order = new Order { Number = 7, Prices = [1.5m, 2], Day = DayOfWeek.Friday };
        var (xml, text) = (new XmlSerializer(typeof(Order)), new StringWriter());
        xml.Serialize(text, order);
        Console.WriteLine($"xml: {xml.Deserialize(new StringReader(text.ToString()))}");

        foreach (XmlObjectSerializer serializer in new XmlObjectSerializer[] { new DataContractSerializer(typeof(Order)), new DataContractJsonSerializer(typeof(Order)) })
        {
            var bytes = new MemoryStream();
            serializer.WriteObject(bytes, order);
            Console.WriteLine($"contract: {serializer.ReadObject(new MemoryStream(bytes.ToArray()))} in {bytes.Length} bytes");
        }

        var transform = new XslCompiledTransform();
        transform.Load(XmlReader.Create(new StringReader("""
            <stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
              <output method="text"/><template match="/"><value-of select="sum(//decimal) * Order/@Number"/></template>
            </stylesheet>
            """)));
        var total = new StringWriter();
        transform.Transform(XmlReader.Create(new StringReader(text.ToString())), null, total);
        Console.WriteLine($"xslt: {total}");

        var pattern = new Regex(@"(?<word>\b[a-z]+)\s+\k<word>\b|\d{2,}(?=px)", RegexOptions.Compiled | RegexOptions.IgnoreCase);
        int found = 0;
        for (int i = 0; i < 2000; i++) found += pattern.Count($"The the cat is {i}px wide");
        Console.WriteLine($"regex: {found}");
    }
}
