import io.debezium.data.VariableScaleDecimal;
import io.debezium.time.Date;
import io.debezium.time.MicroTimestamp;
import io.debezium.time.Timestamp;
import java.io.ByteArrayOutputStream;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.serialization.IntegerSerializer;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Struct;

/**
 * Takes an Avro schema, and prints in hex a row whose values Debezium and Kafka Connect have encoded,
 * and then a key from each of Kafka's serializers of integers.
 */
public class Connect {
  public static void main(String[] args) throws Exception {
    Schema schema = new Schema.Parser().parse(args[0]);
    GenericData.Record row = new GenericData.Record(schema);

    Struct struct = VariableScaleDecimal.fromLogical(VariableScaleDecimal.schema(), new BigDecimal("-12.340"));
    Schema variable = schema.getField("variable").schema();
    if (!variable.getFullName().equals(struct.schema().name())) {
      throw new IllegalStateException("Debezium names the record " + struct.schema().name());
    }
    GenericData.Record decimal = new GenericData.Record(variable);
    for (var field : struct.schema().fields()) {
      Object value = struct.get(field);
      decimal.put(field.index(), value instanceof byte[] bytes ? ByteBuffer.wrap(bytes) : value);
    }
    row.put("variable", decimal);
    row.put("wide", ByteBuffer.wrap(Decimal.fromLogical(Decimal.schema(127), new BigDecimal("12.34").setScale(127))));
    row.put("day", Date.toEpochDay(LocalDate.of(1, 1, 1), null));
    row.put("millis", Timestamp.toEpochMillis(LocalDateTime.of(9999, 12, 31, 0, 0), null));
    row.put("micros", MicroTimestamp.toEpochMicros(LocalDateTime.of(1969, 12, 31, 23, 59, 59, 999_999_000), null));

    ByteArrayOutputStream datum = new ByteArrayOutputStream();
    new GenericDatumWriter<>(schema).write(row, EncoderFactory.get().directBinaryEncoder(datum, null));
    HexFormat hex = HexFormat.of();
    System.out.println(hex.formatHex(datum.toByteArray()));
    System.out.println(hex.formatHex(new IntegerSerializer().serialize("topic", -1234)));
    System.out.println(hex.formatHex(new LongSerializer().serialize("topic", 9007199254740993L)));
  }
}
