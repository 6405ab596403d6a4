import java.io.ByteArrayOutputStream;
import java.io.File;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.*;
import java.util.*;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.avro.util.TimePeriod;
import org.apache.avro.util.Utf8;

/** Takes a schema file and Millrace's datum in hex. Prints its own: once plain, and once in blocks with sizes. */
public class Peer {
  public static void main(String[] args) throws Exception {
    Schema schema = new Schema.Parser().parse(new File(args[0]));
    GenericData data = new GenericData();
    List.of(
            new Conversions.DecimalConversion(), new Conversions.BigDecimalConversion(),
            new Conversions.UUIDConversion(), new Conversions.DurationConversion(),
            new TimeConversions.DateConversion(), new TimeConversions.TimeMillisConversion(),
            new TimeConversions.TimeMicrosConversion(), new TimeConversions.TimestampMillisConversion(),
            new TimeConversions.TimestampMicrosConversion(), new TimeConversions.TimestampNanosConversion(),
            new TimeConversions.LocalTimestampMillisConversion())
        .forEach(data::addLogicalTypeConversion);
    GenericRecord want = everything(schema);

    Decoder decoder = DecoderFactory.get().binaryDecoder(HexFormat.of().parseHex(args[1]), null);
    GenericRecord got = new GenericDatumReader<GenericRecord>(schema, schema, data).read(null, decoder);
    for (Schema.Field field : schema.getFields()) {
      if (!Objects.equals(want.get(field.pos()), got.get(field.pos()))) {
        throw new AssertionError(field.name() + ": got " + got.get(field.pos()) + ", want " + want.get(field.pos()));
      }
    }

    for (boolean blocks : new boolean[] {false, true}) {
      ByteArrayOutputStream out = new ByteArrayOutputStream();
      Encoder encoder = blocks ? EncoderFactory.get().blockingBinaryEncoder(out, null) : EncoderFactory.get().binaryEncoder(out, null);
      new GenericDatumWriter<GenericRecord>(schema, data).write(want, encoder);
      encoder.flush();
      System.out.println(HexFormat.of().formatHex(out.toByteArray()));
    }
  }

  static GenericRecord everything(Schema schema) {
    GenericRecord r = new GenericData.Record(schema);
    r.put("flag", true);
    r.put("small", Integer.MIN_VALUE);
    r.put("big", 9007199254740993L);
    r.put("ratio", 0.1f);
    r.put("precise", 1e300);
    r.put("text", new Utf8("5\" \u00e9 \ud83d\ude00"));
    r.put("blob", ByteBuffer.wrap(new byte[] {0, -1}));
    r.put("pair", new GenericData.Fixed(schema.getField("pair").schema(), new byte[] {1, 2}));
    r.put("state", new GenericData.EnumSymbol(schema.getField("state").schema(), "DONE"));
    r.put("list", List.of(1, -1, 64));
    r.put("table", Map.of(new Utf8("k"), new Utf8("v")));
    r.put("either", new Utf8("x"));
    r.put("price", new BigDecimal("-1234567890123456789.0100"));
    r.put("fixedPrice", new BigDecimal("-1.28"));
    r.put("free", new BigDecimal("1.50"));
    r.put("day", LocalDate.of(1969, 7, 20));
    r.put("clock", LocalTime.of(17, 30, 0, 250_000_000));
    r.put("fineClock", LocalTime.of(23, 59, 59, 999_999_000));
    r.put("millis", Instant.ofEpochMilli(-1));
    r.put("micros", Instant.parse("2024-01-31T17:30:00.000001Z"));
    r.put("nanos", Instant.parse("2024-01-31T17:30:00.000000001Z"));
    r.put("local", LocalDateTime.of(2024, 1, 31, 17, 30));
    r.put("id", UUID.fromString("123e4567-e89b-12d3-a456-426614174000"));
    r.put("packedId", r.get("id"));
    r.put("span", TimePeriod.of(1, 2, 3));
    GenericRecord chain = new GenericData.Record(schema.getField("chain").schema());
    chain.put("next", new GenericData.Record(chain.getSchema()));
    r.put("chain", chain);
    return r;
  }
}
